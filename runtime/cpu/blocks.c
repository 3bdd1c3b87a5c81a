// Blocks a contraction for the caches, around generated tiles.
//
// A task is a block of rows and columns. For each block of depth it packs b into panels that stay in the second-level
// cache, and runs a register tile over every few rows and each panel. `a` is read in place, through a table of row
// offsets and one of depth offsets: that is all that a convolution's windows, a transpose or a slice need. If it
// is narrow, each tile's rows are widened first, once for all the panels. The
// epilogue takes each tile's sums while they are in the first-level cache.
//
// The tables leave out the rows and the steps of depth that zero_lines.h finds, and blocks count only the rest.
//
// Each block of depth is summed apart, and the blocks are added in order. Their depth follows from the data alone, so
// the result does not depend on the thread count.
#include "common/macros.h"
#include "runtime/cpu/zero_lines.h"

#include <assert.h>
#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

// The blocks' depth decides the order of the additions. So that a program gives the same bits on every machine that
// runs the same code, it follows from these constants, and only their width from the caches. bench/sweep.py tries other
// values.
enum {
    MOST_ROWS = 1024,   // that share one packing of b, which then takes a hundredth of their time
    MOST_DEPTH = 512,   // a tile's rows of a stay in the first cache, while the panels go by
    MOST_COLUMNS = 512, // likewise for its sums
    STRIP_STEPS = 128,  // of depth, for a strip of 24 rows to stay there. Wider vectors come with larger caches.
    PANEL_SHARE = 2,    // the panels get this part of the second cache, and the rest is for a and the sums
    FEWEST_PANEL_FLOATS = 32 * 1024,
    PANEL_FLOATS = 64 * 1024,         // at the most: every thread has this much room
    SMALL_PANEL_FLOATS = 4 * 1024,    // half of the smallest first cache
    SUM_FLOATS = 272 * 1024,          // a block of 512 x 512, with the spare rows of a tile
    DEEP_SUM_FLOATS = SUM_FLOATS / 3, // which leaves room for as many doubles
    DEEP_SECTIONS = 4,                // with fewer, that room is worth more than the last bit or two
    DEPTH_UNIT = 16,
    MOST_STRIP_ROWS = 48,
    STRIP_FLOATS = MOST_STRIP_ROWS * MOST_DEPTH,
    WIDENED_STRIDE = MOST_DEPTH + LINE_FLOATS, // which keeps the rows out of one another's cache sets
    SMALLEST_TASK = 100 * 1000,                // multiplications: a microsecond, which another thread needs to take it
    TASKS_PER_THREAD = 64,                     // so that the last one leaves the others waiting only briefly
    READING_CYCLES = 2,                        // for a step of a panel that is packed already
    PACKING_CYCLES = 16,                       // for a panel's step of depth, where a row of a tile takes 2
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
            CpuRun a_runs[MOST_DEPTH];
        };
    };
    int64_t rows[MOST_ROWS + CPU_ROWS_READ];
    int64_t a_depth[MOST_DEPTH], b_depth[MOST_DEPTH], strip_depth[MOST_DEPTH];
    int32_t live_rows[MOST_ROWS + 1], live_depth[MOST_DEPTH];
} Scratch;

static_assert(sizeof(Scratch) <= CPU_CONTRACTION_SCRATCH, "the compiler plans this much");

typedef struct {
    const char *start;
    int64_t element_bytes, row_stride; // both in bytes
} Stream;

typedef struct {
    const Product *product;
    const LiveLines *live_rows, *live_depth; // NULL for all
    int64_t rows, depth;                     // that are live
    bool b_is_packed;
    bool is_deep; // summed in sections
    int64_t block_rows, block_columns, block_depth;
    int64_t row_blocks, column_blocks, blocks, tasks;
    Stream streams[CPU_MOST_STREAMS];
    int stream_count;
} Job;

// The part of one matrix that a task is working on.
typedef struct {
    int64_t a, b; // the matrix's offsets in the operands
    const float *panels;
    const int32_t *live_rows; // if any are left out: the number of each row, and of the next block's first
    int64_t matrix, first_row, rows, first_column, columns, first_depth, depth;
} Block;

// The block's columns that lie in panels of the full width.
static int64_t full_columns(const Job *job, const Block *block) {
    const CpuContractionKernel *kernel = job->product->kernel;
    int64_t rest = block->columns % kernel->full.width;
    return rest <= kernel->last.width ? block->columns - rest : block->columns;
}

static void pack_panels(const Job *job, const Block *block, const Scratch *scratch, float *panels) {
    const CpuContractionKernel *kernel = job->product->kernel;
    bool transposed = kernel->full.pack_transposed && are_consecutive(scratch->b_depth, block->depth);
    int64_t full = full_columns(job, block);
    int64_t b = block->b + block->first_column * job->product->column_stride;
    if (full)
        (transposed ? kernel->full.pack_transposed
                    : kernel->full.pack)(operand_at(job->product, OPERAND_B, b), scratch->b_depth, block->depth,
                                         job->product->column_stride, full, panels, job->product->origin);
    if (full < block->columns)
        (transposed ? kernel->last.pack_transposed : kernel->last.pack)(
            operand_at(job->product, OPERAND_B, b + full * job->product->column_stride), scratch->b_depth, block->depth,
            job->product->column_stride, block->columns - full, panels + full * block->depth, job->product->origin);
}

// Kept panels lie a block of depth after another, each with all the columns.
static float *kept_panels(const Job *job, const Block *block) {
    const Product *product = job->product;
    return product->kept + block->first_depth * ROUND_UP(product->columns, LINE_FLOATS) +
           block->first_column * block->depth;
}

static void keep_panels(const void *opaque, int64_t task, void *room) {
    const Job *job = opaque;
    Scratch *scratch = room;
    Block block = {.columns = job->product->columns, .first_depth = task * job->block_depth};
    block.depth = MIN(job->block_depth, job->depth - block.first_depth);
    list_offsets(&job->product->depth, OPERAND_B, block.first_depth, block.depth, scratch->b_depth);
    pack_panels(job, &block, scratch, kept_panels(job, &block));
}

static const float *find_panels(const Job *job, const Block *block, Scratch *scratch) {
    if (job->product->kept)
        return kept_panels(job, block);
    if (job->b_is_packed)
        return operand_at(job->product, OPERAND_B, block->b + block->first_depth * job->product->columns);
    pack_panels(job, block, scratch, scratch->panels);
    return scratch->panels;
}

// Asks for what the epilogue will touch of one tile. Asked for tile by tile, it arrives while the sums are computed.
static void prefetch_streams(const Job *job, int64_t first_row, int64_t rows, int64_t first_column) {
    for (const Stream *stream = job->streams; stream < job->streams + job->stream_count; stream++)
        for (int64_t column = 0; column < job->product->kernel->full.width; column += LINE_FLOATS) {
            const char *line =
                stream->start + first_row * stream->row_stride + (first_column + column) * stream->element_bytes;
            for (int64_t row = 0; row < rows; row++, line += stream->row_stride)
                __builtin_prefetch(line, 0, 2);
        }
}

// Rows [first, end) of the matrix.
static void finish_rows(const Job *job, const Block *block, int64_t first, int64_t end, const float *c,
                        int64_t stride) {
    const Product *product = job->product;
    product->kernel->epilogue(product->arguments, product->sizes, block->matrix, first, end, block->first_column,
                              block->first_column + block->columns, c, stride);
}

static void finish_zero_rows(const Job *job, const Block *block, int64_t first, int64_t end) {
    static const float zeros[MOST_COLUMNS + 4 * LINE_FLOATS]; // an epilogue reads whole vectors
    if (first < end)
        finish_rows(job, block, first, end, zeros, 0);
}

// A tile's rows of the block, each with the zero rows that follow it.
static void finish_tile(const Job *job, const Block *block, int64_t first, int64_t count, const float *c) {
    int64_t stride = job->block_columns;
    if (!block->live_rows) {
        finish_rows(job, block, block->first_row + first, block->first_row + first + count, c, stride);
        return;
    }
    for (int64_t done = 0, length; done < count; done += length) {
        const int32_t *rows = block->live_rows + first + done;
        length = run_length(rows, count - done);
        finish_rows(job, block, rows[0], rows[0] + length, c + done * stride, stride);
        finish_zero_rows(job, block, rows[0] + length, rows[length]);
    }
}

// Rows [first, end) of the block. `row_offsets` starts at the first.
static void multiply_rows(const Job *job, const Block *block, const float *a, const int64_t *row_offsets,
                          const int64_t *depth_offsets, int64_t first, int64_t end, float *sums) {
    const CpuContractionKernel *kernel = job->product->kernel;
    int64_t full = full_columns(job, block), stride = job->block_columns;
    bool is_last = block->first_depth + block->depth == job->depth, is_only = is_last && !block->first_depth;
    for (int64_t row = first; row < end; row += kernel->tile_rows) {
        int64_t rows = MIN(kernel->tile_rows, end - row);
        float *c = is_only ? sums : sums + row * stride;
        for (int64_t column = 0; column < block->columns; column += kernel->full.width) {
            if (is_last)
                prefetch_streams(job, block->live_rows ? block->live_rows[row] : block->first_row + row, rows,
                                 block->first_column + column);
            (column < full ? &kernel->full : &kernel->last)
                ->tiles[rows](a, row_offsets + row - first, depth_offsets, block->depth,
                              block->panels + column * block->depth, c + column, stride, block->first_depth);
        }
        if (is_last)
            finish_tile(job, block, row, rows, c);
    }
}

// Rows [first, end) of the block, of an `a` that tiles cannot read in place.
static void multiply_widened(const Job *job, const Block *block, int64_t first, int64_t end, Scratch *scratch) {
    const CpuContractionKernel *kernel = job->product->kernel;
    int64_t run_count = list_runs(scratch->a_depth, block->depth, scratch->a_runs);
    int64_t rows[CPU_ROWS_READ], depth[MOST_DEPTH];
    for (int64_t k = 0; k < block->depth; k++)
        depth[k] = k;
    for (int64_t row = first; row < end; row += kernel->tile_rows) {
        int64_t count = MIN(kernel->tile_rows, end - row);
        for (int64_t i = 0; i < CPU_ROWS_READ && (row == first || count < kernel->tile_rows); i++)
            rows[i] = i < count ? i * WIDENED_STRIDE : 0;
        kernel->operands[OPERAND_A].widen(operand_at(job->product, OPERAND_A, block->a), scratch->rows + row, count,
                                          scratch->a_runs, run_count, scratch->widened, WIDENED_STRIDE,
                                          job->product->origin);
        multiply_rows(job, block, scratch->widened, rows, depth, row, row + count, scratch->sums);
    }
}

static void multiply_without_strips(const Job *job, const Block *block, int64_t first, int64_t end, Scratch *scratch) {
    if (job->product->kernel->operands[OPERAND_A].widen)
        multiply_widened(job, block, first, end, scratch);
    else
        multiply_rows(job, block, operand_at(job->product, OPERAND_A, block->a), scratch->rows + first,
                      scratch->a_depth, first, end, scratch->sums);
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
        multiply_rows(job, block, scratch->strip, consecutive, scratch->strip_depth, first, end, scratch->sums);
    }
}

static void list_rows(const Job *job, Block *block, Scratch *scratch) {
    const Nest *nest = &job->product->rows;
    if (!job->live_rows) {
        list_offsets(nest, OPERAND_A, block->first_row, block->rows, scratch->rows);
        return;
    }
    scratch->live_rows[block->rows] = (int32_t)nest->points;
    list_live_points(job->live_rows, block->first_row, MIN(block->rows + 1, job->rows - block->first_row),
                     scratch->live_rows);
    list_offsets_at(nest, OPERAND_A, scratch->live_rows, block->rows, scratch->rows);
    block->live_rows = scratch->live_rows;
    if (block->first_row == 0)
        finish_zero_rows(job, block, 0, block->live_rows[0]);
}

static void list_depth(const Job *job, const Block *block, Scratch *scratch) {
    int64_t *offsets[] = {[OPERAND_A] = scratch->a_depth, [OPERAND_B] = scratch->b_depth};
    if (job->live_depth)
        list_live_points(job->live_depth, block->first_depth, block->depth, scratch->live_depth);
    for (int operand = OPERAND_A; operand <= (job->b_is_packed ? OPERAND_A : OPERAND_B); operand++)
        if (job->live_depth)
            list_offsets_at(&job->product->depth, operand, scratch->live_depth, block->depth, offsets[operand]);
        else
            list_offsets(&job->product->depth, operand, block->first_depth, block->depth, offsets[operand]);
}

static void run_block(const Job *job, int64_t number, Scratch *scratch) {
    Block block = {.matrix = number / (job->row_blocks * job->column_blocks),
                   .first_row = number / job->column_blocks % job->row_blocks * job->block_rows,
                   .first_column = number % job->column_blocks * job->block_columns};
    block.rows = MIN(job->block_rows, job->rows - block.first_row);
    block.columns = MIN(job->block_columns, job->product->columns - block.first_column);
    list_offsets(&job->product->matrices, OPERAND_A, block.matrix, 1, &block.a);
    list_offsets(&job->product->matrices, OPERAND_B, block.matrix, 1, &block.b);
    list_rows(job, &block, scratch);
    for (int i = 0; i < CPU_ROWS_READ; i++) // a last tile may compute rows that nothing reads
        scratch->rows[block.rows + i] = scratch->rows[0];

    for (; block.first_depth < job->depth; block.first_depth += job->block_depth) {
        block.depth = MIN(job->block_depth, job->depth - block.first_depth);
        list_depth(job, &block, scratch);
        block.panels = find_panels(job, &block, scratch);
        if (job->is_deep)
            carry_sections(job->product, block.first_depth / job->block_depth,
                           block.first_depth + block.depth == job->depth, scratch->deep_sums, scratch->totals,
                           block.rows * job->block_columns);
        if (job->product->kernel->pack_strip)
            multiply_by_strips(job, &block, scratch);
        else
            multiply_without_strips(job, &block, 0, block.rows, scratch);
    }
}

static void run_task(const void *opaque, int64_t task, void *scratch) {
    const Job *job = opaque;
    for (int64_t number = job->blocks * task / job->tasks; number < job->blocks * (task + 1) / job->tasks; number++)
        run_block(job, number, scratch);
}

// ---- Choosing the blocks. ----

// The size, a multiple of `unit`, that cuts `total` into about `parts` equal parts.
static int64_t part_size(int64_t total, int64_t parts, int64_t unit) {
    return ROUND_UP(CEIL_DIV(total, parts), unit);
}

static int64_t parts_needed(int64_t total, int64_t largest, int64_t unit) {
    return CEIL_DIV(total, MAX(largest / unit, 1) * unit);
}

static int64_t row_unit(const CpuContractionKernel *kernel) {
    return kernel->pack_strip ? kernel->strip_rows : kernel->tile_rows;
}

static void set_blocks(Job *job, int64_t row_parts, int64_t column_parts) {
    const CpuContractionKernel *kernel = job->product->kernel;
    job->block_rows = part_size(job->rows, row_parts, row_unit(kernel));
    job->block_columns = part_size(job->product->columns, column_parts, kernel->full.width);
    job->row_blocks = CEIL_DIV(job->rows, job->block_rows);
    job->column_blocks = CEIL_DIV(job->product->columns, job->block_columns);
    job->blocks = job->product->matrices.points * job->row_blocks * job->column_blocks;
}

// About the cycles that the slowest thread takes, for each step of depth.
static double estimate_time(const Job *job, int64_t threads) {
    const CpuContractionKernel *kernel = job->product->kernel;
    double rows = (double)job->block_rows, panels = (double)job->block_columns / (double)kernel->full.width;
    double packing = job->b_is_packed ? 0 : PACKING_CYCLES * panels,
           reading_a = rows * (kernel->pack_strip ? 0.4 : 0.1);
    // Kept panels need only be read. What is left to save is the traffic between cores: the launches before and after
    // share out rows, so threads that share out columns fetch half of a, and hand over half of their results.
    if (job->product->kept) {
        packing = READING_CYCLES * panels;
        if (job->column_blocks >= threads)
            reading_a = rows * (double)(job->depth + job->product->columns) / (double)job->depth / 2;
    }
    int64_t rounds = CEIL_DIV(job->blocks, threads);
    // Threads seldom finish together, and the first to do so waits for part of a block.
    return ((double)rounds + (threads > 1 ? 0.15 : 0)) * (2 * rows * panels + packing + reading_a + 2);
}

// Then a panel should never leave the first-level cache. Kept panels have one depth, whatever the rows.
static bool uses_panels_once(const Job *job) {
    return job->rows <= job->product->kernel->tile_rows && !job->product->kept;
}

static int64_t most_block_depth(const Job *job) {
    const CpuContractionKernel *kernel = job->product->kernel;
    if (kernel->small_blocks)
        return DEPTH_UNIT;
    if (uses_panels_once(job))
        return MIN(SMALL_PANEL_FLOATS / kernel->full.width, MOST_DEPTH);
    if (!kernel->pack_strip)
        return MOST_DEPTH;
    return MIN(kernel->strip_rows == MOST_STRIP_ROWS ? 2 * STRIP_STEPS : STRIP_STEPS, MOST_DEPTH);
}

// A block's panels must stay in the second-level cache.
static int64_t most_block_columns(const Job *job, int64_t cache_bytes) {
    const CpuContractionKernel *kernel = job->product->kernel;
    if (kernel->small_blocks)
        return 2 * kernel->full.width;
    if (uses_panels_once(job))
        return kernel->full.width;
    int64_t cache_floats = cache_bytes / (int64_t)sizeof(float);
    int64_t panel_floats = MIN(MAX(cache_floats / PANEL_SHARE, FEWEST_PANEL_FLOATS), PANEL_FLOATS);
    int64_t widest = job->is_deep ? MOST_COLUMNS / 2 : MOST_COLUMNS;
    return MIN(widest, panel_floats / job->block_depth);
}

// With several blocks of depth, a block's sums wait in the scratch memory for the next, and must fit there.
static int64_t most_block_rows(const Job *job, int64_t block_columns) {
    const CpuContractionKernel *kernel = job->product->kernel;
    if (kernel->small_blocks)
        return 2 * row_unit(kernel);
    if (job->depth == job->block_depth)
        return MOST_ROWS;
    int64_t sum_floats = job->is_deep ? DEEP_SUM_FLOATS : SUM_FLOATS;
    return MIN(MOST_ROWS, sum_floats / block_columns - CPU_MOST_TILE_ROWS);
}

// Tries more parts than the fewest that fit, since smaller blocks may share out better among the threads.
static void set_fastest_blocks(Job *job, int64_t row_parts, int64_t column_parts, int64_t threads) {
    int64_t width = job->product->kernel->full.width;
    int64_t best_rows = row_parts, best_columns = column_parts, panels = CEIL_DIV(job->product->columns, width);
    set_blocks(job, row_parts, column_parts);
    double best_time = estimate_time(job, threads);
    for (int64_t more_rows = 0; more_rows < threads && job->blocks < 16 * threads; more_rows += 1 + more_rows / 4)
        for (int64_t parts = column_parts; parts < column_parts + 4 * threads && parts <= panels;
             parts += 1 + (parts - column_parts) / 4) {
            Job trial = *job;
            set_blocks(&trial, row_parts + more_rows, parts);
            if (estimate_time(&trial, threads) < best_time) {
                best_time = estimate_time(&trial, threads);
                best_rows = row_parts + more_rows;
                best_columns = parts;
            }
        }
    set_blocks(job, best_rows, best_columns);
}

// The depth comes first, then the columns that fit beside it, and then the rows that fit beside those.
static void choose_blocks(Job *job, int64_t threads, int64_t cache_bytes) {
    const CpuContractionKernel *kernel = job->product->kernel;
    int64_t depth_parts = parts_needed(job->depth, most_block_depth(job), DEPTH_UNIT);
    job->block_depth = MIN(part_size(job->depth, depth_parts, DEPTH_UNIT), job->depth);
    job->is_deep = job->depth > DEEP_SECTIONS * section_blocks(job->product) * job->block_depth;

    int64_t columns = job->product->columns, width = kernel->full.width;
    int64_t column_parts = parts_needed(columns, most_block_columns(job, cache_bytes), width);
    int64_t block_columns = part_size(columns, column_parts, width);
    int64_t row_parts = parts_needed(job->rows, most_block_rows(job, block_columns), row_unit(kernel));
    set_fastest_blocks(job, row_parts, column_parts, threads);
}

// An array that is updated in place is described twice.
static void locate_streams(Job *job) {
    const Product *product = job->product;
    for (int64_t i = 0; i < product->kernel->stream_count; i++) {
        const CpuStream *stream = &product->kernel->streams[i];
        int64_t bytes = stream->element_bytes;
        const char *start =
            (const char *)product->arguments[stream->argument] + dlc_poly(&stream->offset, product->sizes) * bytes;
        bool is_new = true;
        for (int earlier = 0; earlier < job->stream_count; earlier++)
            is_new &= job->streams[earlier].start != start;
        if (is_new)
            job->streams[job->stream_count++] =
                (Stream){start, bytes, dlc_size(stream->row_stride, product->sizes) * bytes};
    }
}

void multiply_in_blocks(CpuDevice *cpu, const Product *product) {
    Job job = {.product = product, .rows = product->rows.points, .depth = product->depth.points};
    LiveLines live;
    if (find_live_rows(cpu, product, &live)) {
        job.live_rows = &live;
        job.rows = live.count;
    } else if (!product->kept && find_live_depth(cpu, product, &live)) {
        job.live_depth = &live;
        job.depth = live.count;
    }
    job.b_is_packed = !job.live_depth && !product->kernel->operands[OPERAND_B].widen && product->column_stride == 1 &&
                      product->columns == product->kernel->full.width && product->depth.count == 1 &&
                      product->depth.loops[0].strides[OPERAND_B] == product->columns;
    // Packing costs as much as a few rows.
    int64_t work = product->matrices.points * (product->rows.points + 8) * product->columns * product->depth.points;
    int64_t most_tasks = product->kernel->small_blocks ? INT32_MAX : MAX(1, work / SMALLEST_TASK);
    int64_t threads = MIN(cpu_thread_count(cpu), most_tasks);
    choose_blocks(&job, threads, cpu_cache_bytes(cpu));
    if (product->kept && !product->is_prepared)
        cpu_run_tasks(cpu, keep_panels, &job, CEIL_DIV(job.depth, job.block_depth));
    locate_streams(&job);
    job.tasks = MIN(MIN(job.blocks, most_tasks), TASKS_PER_THREAD * threads);
    cpu_run_tasks(cpu, run_task, &job, job.tasks);
}
