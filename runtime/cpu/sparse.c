// A contraction in which one operand is mostly zeros. density.c finds that out.
//
// For 64 steps of depth, some lanes of the dense operand are packed into panels, and each line of the sparse one gets a
// mask of the steps at which it is not zero. A generated tile then adds to each line's sums only those steps of the
// panels.
//
// Every element is summed in order of depth, by sections. A zero times an infinity is skipped too, and gives no NaN.
#include "common/abi/cpu_sparse.h"
#include "common/macros.h"
#include "runtime/cpu/streams.h"

#include <assert.h>
#include <stdalign.h>
#include <stdbool.h>
#include <string.h>

enum {
    STEPS = SPARSE_STEPS,
    MOST_LINES = 256,
    LINE_UNIT = 32,     // blocks of b's columns end on the epilogue's vectors
    KEPT_PATCHES = 64,  // whose masks serve the next block too, if it has the same lines
    FINISHED_ROWS = 4,  // at a time, while the epilogue's arrays arrive for the next
    PACKING_LINES = 24, // packing the lanes takes about as long as so many lines
    QUAD = 4,
};

typedef struct {
    alignas(DLC_ALIGNMENT) float panels[STEPS * SPARSE_MOST_LANES];
    float sums[MOST_LINES * SPARSE_MOST_LANES];
    double totals[MOST_LINES * SPARSE_MOST_LANES];
    float row[MOST_LINES];
    uint64_t masks[KEPT_PATCHES + 1][MOST_LINES]; // the last is for all later patches
    int64_t lines[MOST_LINES], sparse_depth[STEPS], dense_depth[STEPS];
    // For a narrow operand.
    float widened[MOST_LINES * STEPS];
    int64_t widened_lines[MOST_LINES], widened_depth[STEPS];
    CpuRun runs[MOST_LINES];
} Scratch;

static_assert(sizeof(Scratch) <= CPU_CONTRACTION_SCRATCH, "the compiler plans this much");

typedef struct {
    const Product *product;
    const CpuSparse *code;
    int sparse, dense; // operands
    Nest lines;
    int64_t lanes, lane_stride, panels;
    int64_t block_lines, line_blocks, lane_blocks, blocks, tasks;
    Streams streams;
} Job;

// Some lines and lanes of one matrix.
typedef struct {
    int64_t sparse, dense; // offsets in the operands: of the matrix, and of its first lane here
    int64_t matrix, first_line, lines, first_lane, lanes;
} Block;

// The sparse operand at one block's lines and steps: floats[lines[l] + depth[k]].
typedef struct {
    const float *floats;
    const int64_t *lines, *depth;
} Patch;

// ---- Masks. The runtime is built for any processor, so these use the four lanes that all have. ----

typedef uint32_t Bits __attribute__((vector_size(QUAD * sizeof(uint32_t))));

static Bits bits_where_not_zero(const float *quad, Bits bits) {
    float __attribute__((vector_size(sizeof(Bits)))) values;
    memcpy(&values, quad, sizeof values);
    return (Bits)(values != 0) & bits;
}

static uint64_t mask_of_consecutive_steps(const float *steps) {
    uint64_t mask = 0;
    for (int half = 0; half < STEPS; half += STEPS / 2) {
        Bits found = {0};
#pragma GCC unroll 8
        for (int k = 0; k < STEPS / 2; k += QUAD)
            found |= bits_where_not_zero(steps + half + k, (Bits){1, 2, 4, 8} << k);
        mask |= (uint64_t)(found[0] | found[1] | found[2] | found[3]) << half;
    }
    return mask;
}

static void masks_of_consecutive_lines(const float *lines, const int64_t *depth, uint64_t masks[QUAD]) {
    Bits low = {0}, high = {0}, bit = {1, 1, 1, 1};
    for (int k = 0; k < STEPS / 2; k++, bit += bit) {
        low |= bits_where_not_zero(lines + depth[k], bit);
        high |= bits_where_not_zero(lines + depth[k + STEPS / 2], bit);
    }
    for (int i = 0; i < QUAD; i++)
        masks[i] = (uint64_t)high[i] << STEPS / 2 | low[i];
}

static uint64_t mask_of_any_line(const float *line, const int64_t *depth, int64_t steps) {
    uint64_t mask = 0;
    for (int64_t k = 0; k < steps; k++)
        mask |= (uint64_t)(line[depth[k]] != 0) << k;
    return mask;
}

static void find_masks(Patch patch, int64_t lines, int64_t steps, uint64_t *masks) {
    bool along_steps = steps == STEPS && are_consecutive(patch.depth, STEPS);
    for (int64_t line = 0; line < lines;) {
        const float *start = patch.floats + patch.lines[line];
        if (along_steps) {
            masks[line++] = mask_of_consecutive_steps(start + patch.depth[0]);
        } else if (steps == STEPS && line + QUAD <= lines && are_consecutive(patch.lines + line, QUAD)) {
            masks_of_consecutive_lines(start, patch.depth, masks + line);
            line += QUAD;
        } else {
            masks[line++] = mask_of_any_line(start, patch.depth, steps);
        }
    }
}

// ---- A patch. ----

// Copies from[outer[i] + inner[j]] to the widened floats, and lists where each i and each j lies there.
static void widen_patch(CpuWiden *widen, const void *from, const int64_t *outer, int64_t outer_count,
                        const int64_t *inner, int64_t inner_count, int64_t *outer_places, int64_t *inner_places,
                        Scratch *scratch) {
    widen(from, outer, outer_count, scratch->runs, list_runs(inner, inner_count, scratch->runs), scratch->widened,
          inner_count, NULL);
    for (int64_t i = 0; i < outer_count; i++)
        outer_places[i] = i * inner_count;
    for (int64_t j = 0; j < inner_count; j++)
        inner_places[j] = j;
}

static Patch find_patch(const Job *job, const Block *block, int64_t steps, Scratch *scratch) {
    CpuWiden *widen = job->product->kernel->operands[job->sparse].widen;
    const void *sparse = operand_at(job->product, job->sparse, block->sparse);
    if (!widen)
        return (Patch){sparse, scratch->lines, scratch->sparse_depth};
    if (are_consecutive(scratch->lines, block->lines))
        widen_patch(widen, sparse, scratch->sparse_depth, steps, scratch->lines, block->lines, scratch->widened_depth,
                    scratch->widened_lines, scratch);
    else
        widen_patch(widen, sparse, scratch->lines, block->lines, scratch->sparse_depth, steps, scratch->widened_lines,
                    scratch->widened_depth, scratch);
    return (Patch){scratch->widened, scratch->widened_lines, scratch->widened_depth};
}

// Each panel has room for all the steps, so those of a last patch are packed one by one.
static void pack_panels(const Job *job, const Block *block, int64_t steps, Scratch *scratch) {
    int64_t at_once = steps == STEPS ? block->lanes : job->code->panel_width;
    for (int64_t lane = 0; lane < block->lanes; lane += at_once)
        job->code->packs[job->dense](operand_at(job->product, job->dense, block->dense + lane * job->lane_stride),
                                     scratch->dense_depth, steps, job->lane_stride, MIN(at_once, block->lanes - lane),
                                     scratch->panels + lane * STEPS, NULL);
}

// ---- A block. ----

static void finish_rows(const Job *job, const Block *block, const Scratch *scratch) {
    const Product *product = job->product;
    prefetch_streams(&job->streams, block->matrix, block->first_line, MIN(FINISHED_ROWS, block->lines),
                     block->first_lane, block->lanes);
    for (int64_t done = 0; done < block->lines; done += FINISHED_ROWS) {
        int64_t first = block->first_line + done, count = MIN(FINISHED_ROWS, block->lines - done);
        prefetch_streams(&job->streams, block->matrix, first + count, MIN(count, block->lines - done - count),
                         block->first_lane, block->lanes);
        product->kernel->epilogue(product->arguments, product->sizes, block->matrix, first, first + count,
                                  block->first_lane, block->first_lane + block->lanes,
                                  scratch->sums + done * SPARSE_MOST_LANES, SPARSE_MOST_LANES);
    }
}

// The sums lie by line, so where lines are columns they are transposed on the way.
static void finish_columns(const Job *job, const Block *block, Scratch *scratch) {
    const Product *product = job->product;
    for (int64_t lane = 0; lane < block->lanes; lane++) {
        for (int64_t line = 0; line < block->lines; line++)
            scratch->row[line] = scratch->sums[line * SPARSE_MOST_LANES + lane];
        int64_t row = block->first_lane + lane;
        product->kernel->epilogue(product->arguments, product->sizes, block->matrix, row, row + 1, block->first_line,
                                  block->first_line + block->lines, scratch->row, 0);
    }
}

static Block block_at(const Job *job, int64_t number) {
    int64_t part = number % job->lane_blocks, width = job->code->panel_width;
    Block block = {.matrix = number / (job->line_blocks * job->lane_blocks),
                   .first_line = number / job->lane_blocks % job->line_blocks * job->block_lines,
                   .first_lane = job->panels * part / job->lane_blocks * width};
    block.lines = MIN(job->block_lines, job->lines.points - block.first_line);
    block.lanes = MIN(job->panels * (part + 1) / job->lane_blocks * width, job->lanes) - block.first_lane;
    int64_t starts[ARRAY_COUNT];
    offsets_at(&job->product->matrices, block.matrix, starts);
    block.sparse = starts[job->sparse];
    block.dense = starts[job->dense] + block.first_lane * job->lane_stride;
    return block;
}

// `has_same_lines` as the block that the thread ran last.
static void run_block(const Job *job, const Block *block, bool has_same_lines, Scratch *scratch) {
    const Nest *depth = &job->product->depth;
    CpuSparseTile *tile = job->code->tiles[CEIL_DIV(block->lanes, job->code->panel_width)];
    list_offsets(&job->lines, job->sparse, block->first_line, block->lines, scratch->lines);
    memset(scratch->sums, 0, (size_t)block->lines * SPARSE_MOST_LANES * sizeof(float));
    for (int64_t first = 0; first < depth->points; first += STEPS) {
        int64_t steps = MIN(STEPS, depth->points - first), number = first / STEPS;
        list_offsets(depth, job->sparse, first, steps, scratch->sparse_depth);
        list_offsets(depth, job->dense, first, steps, scratch->dense_depth);
        Patch patch = find_patch(job, block, steps, scratch);
        uint64_t *masks = scratch->masks[MIN(number, KEPT_PATCHES)];
        if (!has_same_lines || number >= KEPT_PATCHES)
            find_masks(patch, block->lines, steps, masks);
        carry_sections(job->product, number, first + steps == depth->points, scratch->sums, scratch->totals,
                       block->lines * SPARSE_MOST_LANES);
        pack_panels(job, block, steps, scratch);
        tile(patch.floats, patch.lines, masks, block->lines, patch.depth, scratch->panels, scratch->sums);
    }
    if (job->sparse == OPERAND_A)
        finish_rows(job, block, scratch);
    else
        finish_columns(job, block, scratch);
}

static void run_task(const void *opaque, int64_t task, void *scratch) {
    const Job *job = opaque;
    int64_t first = job->blocks * task / job->tasks, end = job->blocks * (task + 1) / job->tasks;
    for (int64_t number = first; number < end; number++) {
        Block block = block_at(job, number);
        run_block(job, &block, number > first && block.first_lane > 0, scratch);
    }
}

// ---- Sharing out the work. No result depends on it. ----

static void cut_into(Job *job, int64_t line_parts, int64_t lane_parts) {
    job->block_lines = part_size(job->lines.points, line_parts, LINE_UNIT);
    job->line_blocks = CEIL_DIV(job->lines.points, job->block_lines);
    job->lane_blocks = MIN(lane_parts, job->panels);
    job->blocks = job->product->matrices.points * job->line_blocks * job->lane_blocks;
}

// Of the slowest thread. Whatever its panels, a line takes about as long as two more.
static double estimate_time(const Job *job, int64_t threads) {
    double panels = (double)job->panels / (double)job->lane_blocks;
    int64_t rounds = CEIL_DIV(job->blocks, threads);
    return (double)(rounds * (job->block_lines + PACKING_LINES)) * (panels + 2);
}

static void choose_blocks(Job *job, int64_t threads) {
    bool is_test = job->product->kernel->small_blocks;
    int64_t line_parts = CEIL_DIV(job->lines.points, is_test ? LINE_UNIT : MOST_LINES);
    int64_t lane_parts = CEIL_DIV(job->panels, is_test ? 2 : job->code->most_panels);
    cut_into(job, line_parts, lane_parts);
    Job trial = *job;
    for (int64_t more_lines = 0; more_lines < threads; more_lines = next_trial(more_lines))
        for (int64_t more_lanes = 0; more_lanes < threads; more_lanes = next_trial(more_lanes)) {
            cut_into(&trial, line_parts + more_lines, lane_parts + more_lanes);
            if (estimate_time(&trial, threads) < estimate_time(job, threads))
                *job = trial;
        }
}

void multiply_sparsely(CpuDevice *cpu, const Product *product, int sparse) {
    Job job = {product,
               product->kernel->sparse,
               sparse,
               other_operand(sparse),
               lines_of(product, sparse),
               .streams = locate_streams(product)};
    Nest lanes = lines_of(product, job.dense);
    job.lanes = lanes.points;
    job.lane_stride = lanes.loops[0].strides[job.dense];
    job.panels = CEIL_DIV(job.lanes, job.code->panel_width);
    int64_t threads = cpu_thread_count(cpu);
    choose_blocks(&job, threads);
    // Blocks with the same lines share their masks if they share a task.
    job.tasks = MIN(job.blocks, ROUND_UP(job.blocks / job.lane_blocks, threads));
    cpu_run_tasks(cpu, run_task, &job, job.tasks);
}
