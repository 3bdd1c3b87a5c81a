// Multiplies by a matrix that all the steps of a loop share, such as a recurrent layer's weight.
//
// The first step packs it, as common/abi/cpu_held.h describes. A step has few rows, so it is they that stay in the
// cache, while the panels go by once, and each tile fetches its share of the next block. A thread readies a group of
// rows for the whole depth, and then takes one panel after another. So work is shared out a panel at a time.
//
// A row's sums are the same in whichever tile and group it falls, so they do not depend on the thread count.
#include "common/abi/cpu_held.h"
#include "runtime/cpu/blocking.h"
#include "runtime/cpu/finish.h"
#include "runtime/cpu/streams.h"
#include "runtime/cpu/zero_lines.h"

#include <assert.h>
#include <stdalign.h>
#include <stddef.h>

enum {
    MOST_ROWS = 128,     // in a group
    STREAMING_ROWS = 32, // take as long over a panel as memory needs to bring the next
    CACHED_ROWS = 8,     // are enough for a group if each core's cache holds the whole matrix
    FORCED_ROWS = 16,    // for tests, in place of MOST_ROWS
    FORCED_DEPTH = 16,
    MOST_WIDTH = 4 * LINE_FLOATS,
    COPY_FLOATS = 352 * 1024,
    NO_GROUP = -1,
};

// The rows of a group that are not all zero, ready for the tiles.
typedef struct {
    int64_t number; // among those of all matrices
    int64_t matrix, first_row, end_row;
    int64_t count, tiles;
    int32_t rows[MOST_ROWS + 1];        // the number of each, and then `end_row`
    int64_t tile_starts[MOST_ROWS + 1]; // among those
    float *result;                      // where it starts, if the tiles may store their sums there
    const float *a;                     // where plain tiles find them
    int64_t offsets[MOST_ROWS + CPU_ROWS_READ];
} Group;

typedef struct {
    alignas(DLC_ALIGNMENT) float sums[(MOST_ROWS + CPU_MOST_TILE_ROWS) * MOST_WIDTH];
    float copies[COPY_FLOATS]; // of the rows, balanced or widened
    Group group;
    int64_t steps[MOST_BLOCK_DEPTH], requests[MOST_BLOCK_DEPTH / CPU_TILE_RUN];
} Scratch;

static_assert(sizeof(Scratch) <= CPU_CONTRACTION_SCRATCH, "the compiler plans this much");

typedef struct {
    const Product *product;
    bool is_paired;
    int64_t block_depth, panels, group_rows, groups; // the panels and groups of one matrix
    int64_t units, tasks;                            // a unit is a group's product with a panel
    Streams streams;
} Job;

// ---- The panels ----

typedef struct {
    int64_t first_column, columns;
    const CpuPanelCode *code;
    const CpuPairedPanelCode *paired; // or NULL
    float *start;
    int64_t note_floats; // before each block of depth
} Panel;

static Panel panel_at(const Job *job, int64_t matrix, int64_t number) {
    const Product *product = job->product;
    const CpuContractionKernel *kernel = product->kernel;
    int64_t first = number * kernel->full.width, depth = product->depth.points;
    Panel panel = {first, MIN(kernel->full.width, product->columns - first), .code = panel_code(product, first)};
    panel.start =
        product->held + matrix * held_matrix_floats(depth, product->columns) + first * held_column_floats(depth);
    if (job->is_paired) {
        panel.paired = panel.code == &kernel->full ? &kernel->paired->full : &kernel->paired->last;
        panel.note_floats = PAIRED_NOTES * panel.code->width;
    }
    return panel;
}

static void pack_panel(const void *opaque, int64_t task, void *room) {
    const Job *job = opaque;
    const Product *product = job->product;
    Scratch *scratch = room;
    int64_t matrix = task / job->panels, start;
    Panel panel = panel_at(job, matrix, task % job->panels);
    list_offsets(&product->matrices, OPERAND_B, matrix, 1, &start);
    const void *b = operand_at(product, OPERAND_B, start + panel.first_column * product->column_stride);
    CpuPack *pack = panel.code->pack_transposed ? panel.code->pack_transposed : panel.code->pack;
    float *block = panel.start;
    for (int64_t first = 0, depth; first < product->depth.points; first += depth) {
        depth = MIN(job->block_depth, product->depth.points - first);
        list_offsets(&product->depth, OPERAND_B, first, depth, scratch->steps);
        pack(b, scratch->steps, depth, product->column_stride, panel.columns, block + panel.note_floats,
             product->origin);
        if (panel.paired)
            panel.paired->balance(block + panel.note_floats, depth, block);
        block += panel.note_floats + depth * panel.code->width;
    }
}

// ---- The rows ----

// Rows of zeros are the first state, and the gradients of sequences that have ended.
static void list_rows(const Product *product, Group *group) {
    const CpuOperand *a = &product->kernel->operands[OPERAND_A];
    bool is_large = product->depth.points * product->columns >= CPU_FEWEST_SAVED || product->kernel->small_blocks;
    int64_t start;
    list_offsets(&product->matrices, OPERAND_A, group->matrix, 1, &start);
    list_offsets(&product->rows, OPERAND_A, group->first_row, group->end_row - group->first_row, group->offsets);
    group->count = 0;
    for (int64_t row = group->first_row; row < group->end_row; row++) {
        int64_t offset = start + group->offsets[row - group->first_row];
        if (is_large && !a->in_blocks &&
            is_zero_line(operand_at(product, OPERAND_A, offset), product->depth.points, a->element_bytes))
            continue;
        group->rows[group->count] = (int32_t)row;
        group->offsets[group->count++] = offset;
    }
    group->rows[group->count] = (int32_t)group->end_row;
    for (int i = 0; i < CPU_ROWS_READ; i++) // a last tile may compute rows that nothing reads
        group->offsets[group->count + i] = group->offsets[0];
}

// Paired tiles are about equally high.
static int64_t next_tile_rows(const Job *job, int64_t left) {
    const CpuContractionKernel *kernel = job->product->kernel;
    if (!job->is_paired)
        return rows_of_next_tile(left, kernel->tile_rows);
    int64_t most = kernel->paired->tiling.rows;
    return MIN(MAX(CEIL_DIV(left, CEIL_DIV(left, most)), most - HELD_SHORTER_TILES), left);
}

static void cut_into_tiles(const Job *job, Group *group) {
    group->tiles = 0;
    for (int64_t row = 0; row < group->count; row += next_tile_rows(job, group->count - row))
        group->tile_starts[group->tiles++] = row;
    group->tile_starts[group->tiles] = group->count;
}

static int64_t balanced_floats(const Job *job) {
    return BALANCED_NOTE_FLOATS + job->product->kernel->paired->tiling.rows * ROUND_UP(job->block_depth, PAIRED_ROUND);
}

// In the order in which a panel meets them.
static void balance_rows(const Job *job, const Group *group, Scratch *scratch) {
    const Product *product = job->product;
    float *to = scratch->copies;
    for (int64_t first = 0; first < product->depth.points; first += job->block_depth)
        for (int64_t tile = 0; tile < group->tiles; tile++, to += balanced_floats(job))
            product->kernel->paired->balance_rows(operand_at(product, OPERAND_A, first),
                                                  group->offsets + group->tile_starts[tile], scratch->steps,
                                                  MIN(job->block_depth, product->depth.points - first), to);
}

static int64_t widened_floats(const Product *product) {
    return ROUND_UP(product->depth.points, LINE_FLOATS) + LINE_FLOATS; // out of one another's cache sets
}

static void widen_rows(const Product *product, Group *group, Scratch *scratch) {
    CpuRun whole = {.length = product->depth.points};
    product->kernel->operands[OPERAND_A].widen(product->operands[OPERAND_A], group->offsets, group->count, &whole, 1,
                                               scratch->copies, widened_floats(product), product->origin);
    for (int64_t i = 0; i < group->count + CPU_ROWS_READ; i++)
        group->offsets[i] = i < group->count ? i * widened_floats(product) : 0;
    group->a = scratch->copies;
}

// Tiles store evenly spaced rows, and a short one may compute more than it is asked for.
static float *find_result(const Job *job, const Group *group) {
    const Product *product = job->product;
    const CpuContractionKernel *kernel = product->kernel;
    int64_t last_rows = group->count - group->tile_starts[group->tiles - 1], start;
    bool is_exact = job->is_paired ? last_rows >= kernel->paired->tiling.rows - HELD_SHORTER_TILES
                                   : last_rows == kernel->tile_rows || last_rows == CPU_SHORT_TILE_ROWS;
    if (!product->result || !is_exact || product->rows.count != 1 || group->count < group->end_row - group->first_row)
        return NULL;
    list_offsets(&product->matrices, RESULT, group->matrix, 1, &start);
    return product->result + start + group->first_row * product->rows.loops[0].strides[RESULT];
}

// The tiles share out each step of the next block among them.
static void list_requests(const Job *job, Scratch *scratch) {
    int64_t steps = job->is_paired ? PAIRED_ROUND : CPU_TILE_RUN;
    int64_t floats_each = CEIL_DIV(steps * job->product->kernel->full.width, scratch->group.tiles);
    for (int64_t i = 0; i < COUNT_OF(scratch->requests); i++)
        scratch->requests[i] = i * floats_each;
}

static void ready_group(const Job *job, int64_t number, Scratch *scratch) {
    const Product *product = job->product;
    Group *group = &scratch->group;
    group->number = number;
    group->matrix = number / job->groups;
    group->first_row = number % job->groups * job->group_rows;
    group->end_row = MIN(group->first_row + job->group_rows, product->rows.points);
    group->a = product->operands[OPERAND_A];
    list_rows(product, group);
    cut_into_tiles(job, group);
    group->result = group->count > 0 ? find_result(job, group) : NULL;
    if (group->count == 0)
        return;
    list_requests(job, scratch);
    if (job->is_paired)
        balance_rows(job, group, scratch);
    else if (product->kernel->operands[OPERAND_A].widen)
        widen_rows(product, group, scratch);
}

// ---- Their product ----

// Leaves the sums of the group's rows at `sums`, `stride` apart.
static void sum_panel(const Job *job, const Panel *panel, float *sums, int64_t stride, const Scratch *scratch) {
    const Group *group = &scratch->group;
    const float *block = panel->start, *balanced = scratch->copies;
    for (int64_t first = 0, end = job->product->depth.points, depth; first < end; first += depth) {
        depth = MIN(job->block_depth, end - first);
        int64_t floats = panel->note_floats + depth * panel->code->width, share = floats / group->tiles;
        bool expects_epilogue = first + depth == end && sums == scratch->sums;
        for (int64_t tile = 0; tile < group->tiles; tile++) {
            int64_t row = group->tile_starts[tile], rows = group->tile_starts[tile + 1] - row;
            const float *wanted = block + floats + tile * share;
            if (expects_epilogue)
                prefetch_streams(&job->streams, group->matrix, group->rows[row], rows, panel->first_column,
                                 panel->columns);
            if (panel->paired) {
                panel->paired->tiles[rows](balanced, 1, depth, block + panel->note_floats, block, sums + row * stride,
                                           stride, first > 0, wanted, scratch->requests);
                balanced += balanced_floats(job);
            } else {
                panel->code->tiles[rows](group->a + first, group->offsets + row, scratch->steps, depth, block,
                                         sums + row * stride, stride, first > 0, wanted, scratch->requests);
            }
        }
        block += floats;
    }
}

static void multiply_by_panel(const Job *job, const Panel *panel, Scratch *scratch) {
    const Group *group = &scratch->group;
    if (group->result && panel->columns == panel->code->width) {
        sum_panel(job, panel, group->result + panel->first_column, job->product->rows.loops[0].strides[RESULT],
                  scratch);
        return;
    }
    if (group->count > 0)
        sum_panel(job, panel, scratch->sums, panel->code->width, scratch);
    Columns columns = {job->product, group->matrix, panel->first_column, panel->columns};
    finish_zero_rows(columns, group->first_row, group->rows[0]);
    finish_live_rows(columns, group->rows, group->count, scratch->sums, panel->code->width);
}

static void begin_thread(const void *opaque, void *room) {
    const Job *job = opaque;
    Scratch *scratch = room;
    scratch->group.number = NO_GROUP;
    for (int64_t k = 0; k < job->block_depth; k++)
        scratch->steps[k] = k;
}

static void run_task(const void *opaque, int64_t task, void *room) {
    const Job *job = opaque;
    Scratch *scratch = room;
    for (int64_t unit = job->units * task / job->tasks; unit < job->units * (task + 1) / job->tasks; unit++) {
        if (scratch->group.number != unit / job->panels)
            ready_group(job, unit / job->panels, scratch);
        Panel panel = panel_at(job, scratch->group.matrix, unit % job->panels);
        multiply_by_panel(job, &panel, scratch);
    }
}

// ---- The launch ----

static bool is_worth_pairing(const Product *product) {
    int64_t depth = product->depth.points;
    if (!product->kernel->paired || depth > HELD_MOST_COPIED_DEPTH)
        return false;
    return product->kernel->small_blocks ||
           (product->rows.points >= HELD_FEWEST_PAIRED_ROWS && depth >= PAIRED_LEAST_DEPTH &&
            product->columns >= HELD_FEWEST_PAIRED_COLUMNS);
}

static int64_t choose_block_depth(const Job *job) {
    int64_t depth = job->product->depth.points;
    int64_t most = job->product->kernel->small_blocks ? FORCED_DEPTH : MOST_BLOCK_DEPTH;
    return MIN(part_size(depth, CEIL_DIV(depth, job->is_paired ? PAIRED_MOST_DEPTH : most), LINE_FLOATS), depth);
}

// Whose copies fit the scratch memory.
static int64_t most_copied_rows(const Job *job) {
    const Product *product = job->product;
    if (!job->is_paired)
        return product->kernel->operands[OPERAND_A].widen ? COPY_FLOATS / widened_floats(product) : MOST_ROWS;
    int64_t tile_floats = CEIL_DIV(product->depth.points, job->block_depth) * balanced_floats(job);
    return COPY_FLOATS / tile_floats * product->kernel->paired->tiling.rows;
}

// The kernels around a step share out its rows, so threads that do so too hand nothing to one another.
static int64_t count_groups(const Job *job, int64_t threads, int64_t cache_bytes) {
    const Product *product = job->product;
    int64_t rows = product->rows.points, line_bytes = product->depth.points * (int64_t)sizeof(float);
    int64_t most = MIN(MAX(cache_bytes / 2 / line_bytes, STREAMING_ROWS), MOST_ROWS);
    int64_t groups = CEIL_DIV(rows, MIN(product->kernel->small_blocks ? FORCED_ROWS : most, most_copied_rows(job)));
    int64_t sharers = CEIL_DIV(threads, product->matrices.points);
    int64_t fewest = product->columns * line_bytes <= cache_bytes / 2 ? CACHED_ROWS : STREAMING_ROWS;
    return MAX(groups, MIN(ROUND_UP(groups, sharers), rows / fewest));
}

void multiply_by_held_panels(CpuDevice *cpu, const Product *product) {
    int64_t rows = product->rows.points, matrices = product->matrices.points;
    Job job = {product, is_worth_pairing(product), .panels = CEIL_DIV(product->columns, product->kernel->full.width),
               .streams = locate_streams(product)};
    job.block_depth = choose_block_depth(&job);
    if (!product->is_prepared)
        cpu_run_tasks(cpu, pack_panel, &job, matrices * job.panels);
    int64_t multiplications = matrices * rows * product->columns * product->depth.points;
    int64_t most_tasks = product->kernel->small_blocks ? INT32_MAX : MAX(multiplications / SMALLEST_TASK, 1);
    job.group_rows = CEIL_DIV(rows, count_groups(&job, MIN(cpu_thread_count(cpu), most_tasks), cpu_cache_bytes(cpu)));
    job.groups = CEIL_DIV(rows, job.group_rows);
    job.units = matrices * job.groups * job.panels;
    job.tasks = MIN(job.units, most_tasks);
    cpu_begin_and_run_tasks(cpu, begin_thread, run_task, &job, job.tasks);
}
