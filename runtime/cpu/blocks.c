// Runs a contraction a block at a time, around generated tiles.
//
// A task is a block of rows and columns. For each block of depth it packs b into panels that stay in the second-level
// cache, and runs a register tile over every few rows and each panel. `a` is read in place, through a table of row
// offsets and one of depth offsets: that is all that a convolution's windows, a transpose or a slice need. If it
// is narrow, each tile's rows are widened first, once for all the panels. The epilogue takes each tile's sums while
// they are in the first-level cache. Where it would only store them, the tiles do that themselves.
//
// The tables leave out the rows and the steps of depth that zero_lines.h finds, and blocks count only the rest.
//
// Each block of depth is summed apart, and the blocks are added in order. Their depth follows from the data alone, so
// the result does not depend on the thread count.
#include "common/macros.h"
#include "runtime/cpu/lookahead.h"
#include "runtime/cpu/streams.h"
#include "runtime/cpu/zero_lines.h"

#include <assert.h>
#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    STRIP_FLOATS = MOST_STRIP_ROWS * MOST_BLOCK_DEPTH,
    WIDENED_STRIDE = MOST_BLOCK_DEPTH + LINE_FLOATS, // which keeps the rows out of one another's cache sets
    SMALLEST_TASK = 100 * 1000, // multiplications: a microsecond, which another thread needs to take it
    TASKS_PER_THREAD = 64,      // so that the last one leaves the others waiting only briefly
    PACKING_ROWS = 8,           // packing b costs about as much as multiplying so many rows
    NOT_LISTED = -1,
};

typedef struct {
    alignas(DLC_ALIGNMENT) float panels[PANEL_FLOATS];
    union {
        float sums[SUM_FLOATS];
        struct {
            float deep_sums[DEEP_SUM_FLOATS];
            double totals[DEEP_SUM_FLOATS];
        };
    };
    union {
        float strip[STRIP_FLOATS];
        struct {
            float widened[CPU_MOST_TILE_ROWS * WIDENED_STRIDE];
            CpuRun a_runs[MOST_BLOCK_DEPTH];
        };
    };
    // The tables, and where their rows and their depth start. Small matrices share them, one after another.
    int64_t listed_row, listed_depth;
    int64_t rows[MOST_BLOCK_ROWS + CPU_ROWS_READ], result_rows[MOST_BLOCK_ROWS];
    int64_t a_depth[MOST_BLOCK_DEPTH], b_depth[MOST_BLOCK_DEPTH], strip_depth[MOST_BLOCK_DEPTH];
    int32_t live_rows[MOST_BLOCK_ROWS + 1]; // the number of each row, and of the next block's first
    Lookahead ahead;
} Scratch;

static_assert(sizeof(Scratch) <= CPU_CONTRACTION_SCRATCH, "the compiler plans this much");

typedef struct {
    const Product *product;
    const LiveLines *live_rows, *live_depth; // NULL for all
    Extents work;
    Blocking blocking;
    int64_t tasks;
    Streams streams;
} Job;

// The part of one matrix that a task is working on.
typedef struct {
    int64_t a, b;  // the matrix's offsets in the operands
    float *result; // where the matrix has the block's first column, if tiles may store there
    const float *panels;
    int64_t matrix, first_row, rows, first_column, columns, first_depth, depth;
} Block;

// How the tiles read some rows of a: at start + rows[r] + depth[k].
typedef struct {
    const float *start;
    const int64_t *rows, *depth;
} RowsOfA;

// ---- Panels ----

// The block's columns that lie in panels of the full width.
static int64_t full_columns(const Job *job, const Block *block) {
    const CpuContractionKernel *kernel = job->product->kernel;
    int64_t rest = block->columns % kernel->full.width;
    return rest <= kernel->last.width ? block->columns - rest : block->columns;
}

// Columns [first, end) of the block.
static void pack_columns(const Job *job, const Block *block, const CpuPanelCode *code, int64_t first, int64_t end,
                         const int64_t *depth_offsets, float *panels) {
    if (first == end)
        return;
    const Product *product = job->product;
    bool transposes = code->pack_transposed && are_consecutive(depth_offsets, block->depth);
    CpuPack *pack = transposes ? code->pack_transposed : code->pack;
    pack(operand_at(product, OPERAND_B, block->b + (block->first_column + first) * product->column_stride),
         depth_offsets, block->depth, product->column_stride, end - first, panels + first * block->depth,
         product->origin);
}

static void pack_panels(const Job *job, const Block *block, const int64_t *depth_offsets, float *panels) {
    const CpuContractionKernel *kernel = job->product->kernel;
    int64_t full = full_columns(job, block);
    pack_columns(job, block, &kernel->full, 0, full, depth_offsets, panels);
    pack_columns(job, block, &kernel->last, full, block->columns, depth_offsets, panels);
}

// Kept panels lie a block of depth after another, each with all the columns.
static float *kept_panels(const Job *job, const Block *block) {
    const Product *product = job->product;
    return product->kept + block->first_depth * ROUND_UP(product->columns, LINE_FLOATS) +
           block->first_column * block->depth;
}

static void start_depth_at(const Job *job, Block *block, int64_t first) {
    block->first_depth = first;
    block->depth = MIN(job->blocking.depth, job->work.depth - first);
}

static void keep_panels(const void *opaque, int64_t task, void *room) {
    const Job *job = opaque;
    Scratch *scratch = room;
    Block block = {.columns = job->product->columns};
    start_depth_at(job, &block, task * job->blocking.depth);
    list_offsets(&job->product->depth, OPERAND_B, block.first_depth, block.depth, scratch->b_depth);
    pack_panels(job, &block, scratch->b_depth, kept_panels(job, &block));
}

static const float *find_panels(const Job *job, const Block *block, Scratch *scratch) {
    if (job->product->kept)
        return kept_panels(job, block);
    if (job->work.b_is_packed)
        return operand_at(job->product, OPERAND_B, block->b + block->first_depth * job->product->columns);
    pack_panels(job, block, scratch->b_depth, scratch->panels);
    return scratch->panels;
}

// ---- The epilogue ----

static bool is_last_depth(const Job *job, const Block *block) {
    return block->first_depth + block->depth == job->work.depth;
}

// Rows [first, end) of the matrix.
static void finish_rows(const Job *job, const Block *block, int64_t first, int64_t end, const float *sums,
                        int64_t stride) {
    const Product *product = job->product;
    product->kernel->epilogue(product->arguments, product->sizes, block->matrix, first, end, block->first_column,
                              block->first_column + block->columns, sums, stride);
}

static void finish_zero_rows(const Job *job, const Block *block, int64_t first, int64_t end) {
    static const float zeros[MOST_BLOCK_COLUMNS + 4 * LINE_FLOATS]; // an epilogue reads whole vectors
    if (first < end)
        finish_rows(job, block, first, end, zeros, 0);
}

// Where a tile keeps its sums.
typedef struct {
    float *start;
    int64_t stride;
    bool is_result;
} Sums;

// A tile's rows of the block, each with the zero rows that follow it.
static void finish_tile(const Job *job, const Block *block, int64_t first, int64_t count, Sums sums,
                        const Scratch *scratch) {
    if (!job->live_rows) {
        if (!sums.is_result)
            finish_rows(job, block, block->first_row + first, block->first_row + first + count, sums.start,
                        sums.stride);
        return;
    }
    for (int64_t done = 0, length; done < count; done += length) {
        const int32_t *rows = scratch->live_rows + first + done;
        length = run_length(rows, count - done);
        if (!sums.is_result)
            finish_rows(job, block, rows[0], rows[0] + length, sums.start + done * sums.stride, sums.stride);
        finish_zero_rows(job, block, rows[0] + length, rows[length]);
    }
}

// ---- Tiles ----

static bool are_evenly_spaced(const int64_t *offsets, int64_t count) {
    int64_t differences = 0;
    for (int64_t i = 2; i < count; i++)
        differences |= (offsets[i] - offsets[i - 1]) ^ (offsets[1] - offsets[0]);
    return !differences;
}

// For `count` rows of the block, from `row`. Other short tiles may compute more rows than are asked for.
static Sums place_sums(const Job *job, const Block *block, int64_t row, int64_t count, Scratch *scratch) {
    const int64_t *places = scratch->result_rows + row;
    bool is_exact = count == job->product->kernel->tile_rows || count == CPU_SHORT_TILE_ROWS;
    if (block->result && is_exact && are_evenly_spaced(places, count))
        return (Sums){block->result + places[0], places[1] - places[0], .is_result = true};
    bool must_last = job->blocking.depth < job->work.depth; // until the next block of depth
    return (Sums){scratch->sums + (must_last ? row * job->blocking.columns : 0), .stride = job->blocking.columns};
}

// Runs a tile over each panel, for `count` rows of the block from `row`. Those are the first that `a` lists.
static void multiply_by_panels(const Job *job, const Block *block, RowsOfA a, int64_t row, int64_t count, Sums sums,
                               Scratch *scratch) {
    // Copies, since the panels that go by leave nothing else in the first cache.
    const CpuContractionKernel *kernel = job->product->kernel;
    CpuTile *full_tile = kernel->full.tiles[count], *last_tile = kernel->last.tiles[count];
    int64_t width = kernel->full.width, full = full_columns(job, block);
    bool fetches_streams = is_last_depth(job, block) && !sums.is_result;
    int64_t row_number = job->live_rows ? scratch->live_rows[row] : block->first_row + row;
    for (int64_t column = 0; column < block->columns; column += width) {
        if (fetches_streams)
            prefetch_streams(&job->streams, block->matrix, row_number, count, block->first_column + column, width);
        CpuTile *tile = column < full ? full_tile : last_tile;
        Fetch fetch = next_fetch(&scratch->ahead);
        tile(a.start, a.rows, a.depth, block->depth, block->panels + column * block->depth, sums.start + column,
             sums.stride, block->first_depth > 0, fetch.start, fetch.offsets);
    }
}

// Rows [first, end) of the block, which are the first that `a` lists.
static void multiply_rows(const Job *job, const Block *block, RowsOfA a, int64_t first, int64_t end, Scratch *scratch) {
    for (int64_t row = first, count; row < end; row += count, a.rows += count) {
        count = rows_of_next_tile(end - row, job->product->kernel->tile_rows);
        Sums sums = place_sums(job, block, row, count, scratch);
        multiply_by_panels(job, block, a, row, count, sums, scratch);
        if (is_last_depth(job, block))
            finish_tile(job, block, row, count, sums, scratch);
    }
}

// Rows [first, end) of the block, of an `a` that tiles cannot read in place.
static void multiply_widened(const Job *job, const Block *block, int64_t first, int64_t end, Scratch *scratch) {
    const CpuContractionKernel *kernel = job->product->kernel;
    int64_t run_count = list_runs(scratch->a_depth, block->depth, scratch->a_runs);
    int64_t rows[CPU_ROWS_READ] = {0}, depth[MOST_BLOCK_DEPTH];
    for (int64_t k = 0; k < block->depth; k++)
        depth[k] = k;
    for (int64_t row = first, count; row < end; row += count) {
        count = rows_of_next_tile(end - row, kernel->tile_rows);
        for (int64_t i = 0; i < kernel->tile_rows; i++)
            rows[i] = i < count ? i * WIDENED_STRIDE : 0;
        kernel->operands[OPERAND_A].widen(operand_at(job->product, OPERAND_A, block->a), scratch->rows + row, count,
                                          scratch->a_runs, run_count, scratch->widened, WIDENED_STRIDE,
                                          job->product->origin);
        multiply_rows(job, block, (RowsOfA){scratch->widened, rows, depth}, row, row + count, scratch);
    }
}

static void multiply_without_strips(const Job *job, const Block *block, int64_t first, int64_t end, Scratch *scratch) {
    if (job->product->kernel->operands[OPERAND_A].widen) {
        multiply_widened(job, block, first, end, scratch);
        return;
    }
    RowsOfA in_place = {operand_at(job->product, OPERAND_A, block->a), scratch->rows + first, scratch->a_depth};
    multiply_rows(job, block, in_place, first, end, scratch);
}

// The one that starts at row `first` of the block. After the last comes the first again, at a depth that is guessed.
static void expect_next_strip(const Job *job, const Block *block, int64_t first, Scratch *scratch) {
    const CpuContractionKernel *kernel = job->product->kernel;
    bool starts_over = first == block->rows;
    if (kernel->operands[OPERAND_A].widen || (starts_over && is_last_depth(job, block)))
        return;
    const int64_t *depth = scratch->a_depth;
    int64_t offset =
        starts_over ? scratch->rows[0] + depth[block->depth - 1] + depth[1] - 2 * depth[0] : scratch->rows[first];
    expect_strip(&scratch->ahead, operand_at(job->product, OPERAND_A, block->a + offset), kernel->strip_rows, depth,
                 block->depth);
}

// When a is stored transposed, a tile would take a few floats from each of hundreds of far-apart cache lines, which
// evict one another. So its rows are first copied out, a strip at a time.
static void multiply_by_strips(const Job *job, const Block *block, Scratch *scratch) {
    static const int64_t consecutive[MOST_STRIP_ROWS + CPU_ROWS_READ] = {
        0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23,
        24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47};
    int64_t strip_rows = job->product->kernel->strip_rows;
    for (int64_t k = 0; k < block->depth; k++)
        scratch->strip_depth[k] = k * strip_rows;
    for (int64_t first = 0; first < block->rows; first += strip_rows) {
        int64_t end = MIN(first + strip_rows, block->rows);
        const int64_t *rows = scratch->rows + first;
        if (!are_consecutive(rows, end - first)) {
            multiply_without_strips(job, block, first, end, scratch);
            continue;
        }
        job->product->kernel->pack_strip(operand_at(job->product, OPERAND_A, block->a + rows[0]), scratch->a_depth,
                                         block->depth, 1, end - first, scratch->strip, job->product->origin);
        expect_next_strip(job, block, end, scratch);
        multiply_rows(job, block, (RowsOfA){scratch->strip, consecutive, scratch->strip_depth}, first, end, scratch);
    }
}

// ---- Tables ----

static void list_rows(const Job *job, const Block *block, Scratch *scratch) {
    if (scratch->listed_row == block->first_row)
        return;
    scratch->listed_row = block->first_row;
    const Nest *nest = &job->product->rows;
    list_live_offsets(nest, job->live_rows, OPERAND_A, block->first_row, block->rows, scratch->rows);
    for (int i = 0; i < CPU_ROWS_READ; i++) // a last tile may compute rows that nothing reads
        scratch->rows[block->rows + i] = scratch->rows[0];
    if (job->product->result)
        list_live_offsets(nest, job->live_rows, RESULT, block->first_row, block->rows, scratch->result_rows);
    if (job->live_rows) {
        scratch->live_rows[block->rows] = (int32_t)nest->points;
        list_live_points(job->live_rows, block->first_row, MIN(block->rows + 1, job->work.rows - block->first_row),
                         scratch->live_rows);
    }
}

static void list_depth(const Job *job, const Block *block, Scratch *scratch) {
    if (scratch->listed_depth == block->first_depth)
        return;
    scratch->listed_depth = block->first_depth;
    const Nest *nest = &job->product->depth;
    list_live_offsets(nest, job->live_depth, OPERAND_A, block->first_depth, block->depth, scratch->a_depth);
    if (!job->work.b_is_packed && !job->product->kept)
        list_live_offsets(nest, job->live_depth, OPERAND_B, block->first_depth, block->depth, scratch->b_depth);
}

// ---- Blocks ----

// Tiles store whole panels, and know nothing of a deep sum's sections.
static bool may_store_result(const Job *job, const Block *block) {
    const CpuContractionKernel *kernel = job->product->kernel;
    int64_t rest = block->columns % kernel->full.width;
    return job->product->result && !job->blocking.is_deep && (rest == 0 || rest == kernel->last.width);
}

static Block block_at(const Job *job, int64_t number) {
    const Product *product = job->product;
    const Blocking *blocking = &job->blocking;
    Block block = {.matrix = number / (blocking->row_blocks * blocking->column_blocks),
                   .first_row = number / blocking->column_blocks % blocking->row_blocks * blocking->rows,
                   .first_column = number % blocking->column_blocks * blocking->columns};
    block.rows = MIN(blocking->rows, job->work.rows - block.first_row);
    block.columns = MIN(blocking->columns, product->columns - block.first_column);
    int64_t offsets[ARRAY_COUNT];
    offsets_at(&product->matrices, block.matrix, offsets);
    block.a = offsets[OPERAND_A];
    block.b = offsets[OPERAND_B];
    if (may_store_result(job, &block))
        block.result = product->result + offsets[RESULT] + block.first_column;
    start_depth_at(job, &block, 0);
    return block;
}

// Kept panels lie in one piece, of which each of the block's tiles fetches an equal part.
static void expect_kept_panels(const Job *job, const Block *block, const Block *next, Lookahead *ahead) {
    const CpuContractionKernel *kernel = job->product->kernel;
    int64_t tiles = CEIL_DIV(block->rows, kernel->tile_rows) * CEIL_DIV(block->columns, kernel->full.width);
    int64_t parts = MIN(tiles, COUNT_OF(ahead->line_offsets)), length = CEIL_DIV(next->depth * next->columns, parts);
    for (int64_t part = 0; part < parts; part++)
        ahead->line_offsets[part] = part * length;
    expect_lines(ahead, kept_panels(job, next), sizeof(float), parts, length, block->depth);
}

// Has tiles of `depth` steps fetch what the `next` block takes of b.
static void expect_b(const Job *job, const Block *next, int64_t depth, Lookahead *ahead) {
    const Product *product = job->product;
    int64_t *offsets = ahead->line_offsets;
    const void *start = operand_at(product, OPERAND_B, next->b + next->first_column * product->column_stride);
    int64_t element_bytes = product->kernel->operands[OPERAND_B].element_bytes;
    list_live_offsets(&product->depth, job->live_depth, OPERAND_B, next->first_depth, next->depth, offsets);
    if (product->column_stride == 1) {
        expect_lines(ahead, start, element_bytes, next->depth, next->columns, depth);
    } else if (are_consecutive(offsets, next->depth)) {
        for (int64_t column = 1; column < next->columns; column++)
            offsets[column] = offsets[column - 1] + product->column_stride;
        expect_lines(ahead, start, element_bytes, next->columns, next->depth, depth);
    }
}

// Threads are dealt runs of blocks, so each is likely to go on to the next.
static void look_ahead(const Job *job, const Block *block, int64_t number, Lookahead *ahead) {
    ahead->strip_left = ahead->lines_done = ahead->line_count = 0;
    if (job->work.b_is_packed || job->product->kernel->operands[OPERAND_B].in_blocks)
        return;
    Block next = *block;
    if (!is_last_depth(job, block))
        start_depth_at(job, &next, block->first_depth + block->depth);
    else if (number + 1 < job->blocking.count)
        next = block_at(job, number + 1);
    if (next.b == block->b && next.first_column == block->first_column && next.first_depth == block->first_depth)
        return;
    if (job->product->kept)
        expect_kept_panels(job, block, &next, ahead);
    else
        expect_b(job, &next, block->depth, ahead);
}

static void run_block(const Job *job, int64_t number, Scratch *scratch) {
    Block block = block_at(job, number);
    list_rows(job, &block, scratch);
    if (job->live_rows && block.first_row == 0)
        finish_zero_rows(job, &block, 0, scratch->live_rows[0]);
    for (int64_t first = 0; first < job->work.depth; first += job->blocking.depth) {
        start_depth_at(job, &block, first);
        list_depth(job, &block, scratch);
        block.panels = find_panels(job, &block, scratch);
        look_ahead(job, &block, number, &scratch->ahead);
        if (job->blocking.is_deep)
            carry_sections(job->product, first / job->blocking.depth, is_last_depth(job, &block), scratch->deep_sums,
                           scratch->totals, block.rows * job->blocking.columns);
        if (job->product->kernel->pack_strip)
            multiply_by_strips(job, &block, scratch);
        else
            multiply_without_strips(job, &block, 0, block.rows, scratch);
    }
}

static void run_task(const void *opaque, int64_t task, void *room) {
    const Job *job = opaque;
    Scratch *scratch = room;
    scratch->listed_row = scratch->listed_depth = NOT_LISTED;
    int64_t blocks = job->blocking.count;
    for (int64_t number = blocks * task / job->tasks; number < blocks * (task + 1) / job->tasks; number++)
        run_block(job, number, scratch);
}

// ---- The launch ----

static bool b_lies_as_a_panel(const Product *product) {
    return !product->kernel->operands[OPERAND_B].widen && product->column_stride == 1 &&
           product->columns == product->kernel->full.width && product->depth.count == 1 &&
           product->depth.loops[0].strides[OPERAND_B] == product->columns;
}

static int64_t most_tasks_for(const Product *product) {
    if (product->kernel->small_blocks)
        return INT32_MAX;
    int64_t elements_of_b = product->matrices.points * product->columns * product->depth.points;
    return MAX(1, (product->rows.points + PACKING_ROWS) * elements_of_b / SMALLEST_TASK);
}

void multiply_in_blocks(CpuDevice *cpu, const Product *product) {
    Job job = {.product = product, .work = {product, product->rows.points, .depth = product->depth.points}};
    LiveLines live;
    if (find_live_rows(cpu, product, &live)) {
        job.live_rows = &live;
        job.work.rows = live.count;
    } else if (!product->may_be_kept && find_live_depth(cpu, product, &live)) {
        job.live_depth = &live;
        job.work.depth = live.count;
    }
    job.work.b_is_packed = !job.live_depth && b_lies_as_a_panel(product);
    int64_t most_tasks = most_tasks_for(product), threads = MIN(cpu_thread_count(cpu), most_tasks);
    job.blocking = choose_blocking(&job.work, threads, cpu_cache_bytes(cpu));
    if (product->kept && !product->is_prepared)
        cpu_run_tasks(cpu, keep_panels, &job, CEIL_DIV(job.work.depth, job.blocking.depth));
    job.streams = locate_streams(product);
    job.tasks = MIN(MIN(job.blocking.count, most_tasks), TASKS_PER_THREAD * threads);
    cpu_run_tasks(cpu, run_task, &job, job.tasks);
}
