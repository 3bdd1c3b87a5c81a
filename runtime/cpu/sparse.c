// A contraction in which one operand is mostly zeros.
//
// That operand's `lines` are a's rows or b's columns, and the other operand's are `lanes`. For 64 steps of depth, the
// dense operand is packed into one wide panel, and each line gets a mask of the steps at which it is not zero. A
// generated tile then adds to each line's sums only those rows of the panel.
//
// Every element is summed in order of depth, by sections. A zero times an infinity is skipped too, and gives no NaN.
#include "common/macros.h"
#include "runtime/cpu/product.h"

#include <assert.h>
#include <stdalign.h>
#include <stdbool.h>
#include <string.h>

enum {
    STEPS = 64, // the bits of a mask
    MOST_LINES = 256,
    QUAD = 4,
};

typedef struct {
    alignas(DLC_ALIGNMENT) float panel[STEPS * SPARSE_MOST_WIDTH];
    float sums[MOST_LINES * SPARSE_MOST_WIDTH];
    double totals[MOST_LINES * SPARSE_MOST_WIDTH];
    float row[MOST_LINES];
    uint64_t masks[MOST_LINES];
    int64_t lines[MOST_LINES], lanes[SPARSE_MOST_WIDTH], sparse_depth[STEPS], dense_depth[STEPS];
    // For narrow operands.
    float widened[MOST_LINES * STEPS];
    int64_t widened_lines[MOST_LINES], widened_depth[STEPS];
    CpuRun runs[MOST_LINES + SPARSE_MOST_WIDTH];
} Scratch;

static_assert(sizeof(Scratch) <= CPU_CONTRACTION_SCRATCH, "the compiler plans this much");

typedef struct {
    const Product *product;
    const CpuSparse *code;
    const Nest *lines, *lanes;
    int sparse, dense; // operands
    int64_t block_lines, line_blocks, lane_blocks;
} Job;

// What one task computes.
typedef struct {
    const void *sparse, *dense;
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

static void find_masks(const Block *block, Patch patch, int64_t steps, Scratch *scratch) {
    const int64_t *depth = patch.depth, *lines = patch.lines;
    int64_t line = 0;
    if (steps == STEPS && are_consecutive(depth, STEPS))
        for (; line < block->lines; line++)
            scratch->masks[line] = mask_of_consecutive_steps(patch.floats + lines[line] + depth[0]);
    else if (steps == STEPS && are_consecutive(lines, block->lines))
        for (; line + QUAD <= block->lines; line += QUAD)
            masks_of_consecutive_lines(patch.floats + lines[line], depth, scratch->masks + line);
    for (; line < block->lines; line++) {
        scratch->masks[line] = 0;
        for (int64_t k = 0; k < steps; k++)
            scratch->masks[line] |= (uint64_t)(patch.floats[lines[line] + depth[k]] != 0) << k;
    }
}

// ---- A block. ----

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
    if (!widen)
        return (Patch){block->sparse, scratch->lines, scratch->sparse_depth};
    if (are_consecutive(scratch->lines, block->lines))
        widen_patch(widen, block->sparse, scratch->sparse_depth, steps, scratch->lines, block->lines,
                    scratch->widened_depth, scratch->widened_lines, scratch);
    else
        widen_patch(widen, block->sparse, scratch->lines, block->lines, scratch->sparse_depth, steps,
                    scratch->widened_lines, scratch->widened_depth, scratch);
    return (Patch){scratch->widened, scratch->widened_lines, scratch->widened_depth};
}

static void pack_panel(const Job *job, const Block *block, int64_t steps, Scratch *scratch) {
    CpuWiden *widen = job->product->kernel->operands[job->dense].widen;
    if (widen) {
        widen(block->dense, scratch->dense_depth, steps, scratch->runs,
              list_runs(scratch->lanes, block->lanes, scratch->runs), scratch->panel, job->code->width, NULL);
        return;
    }
    bool is_consecutive = are_consecutive(scratch->lanes, block->lanes);
    for (int64_t k = 0; k < steps; k++) {
        const float *from = (const float *)block->dense + scratch->dense_depth[k];
        float *to = scratch->panel + k * job->code->width;
        if (is_consecutive)
            memcpy(to, from + scratch->lanes[0], (size_t)block->lanes * sizeof(float));
        else
            for (int64_t lane = 0; lane < block->lanes; lane++)
                to[lane] = from[scratch->lanes[lane]];
    }
}

// The sums lie by line, so where lines are columns they are transposed on the way.
static void finish_block(const Job *job, const Block *block, Scratch *scratch) {
    const Product *product = job->product;
    int64_t end_line = block->first_line + block->lines, width = job->code->width;
    if (job->sparse == OPERAND_A) {
        product->kernel->epilogue(product->arguments, product->sizes, block->matrix, block->first_line, end_line,
                                  block->first_lane, block->first_lane + block->lanes, scratch->sums, width);
        return;
    }
    for (int64_t lane = 0; lane < block->lanes; lane++) {
        for (int64_t line = 0; line < block->lines; line++)
            scratch->row[line] = scratch->sums[line * width + lane];
        product->kernel->epilogue(product->arguments, product->sizes, block->matrix, block->first_lane + lane,
                                  block->first_lane + lane + 1, block->first_line, end_line, scratch->row, 0);
    }
}

static Block block_at(const Job *job, int64_t number) {
    Block block = {.matrix = number / (job->line_blocks * job->lane_blocks),
                   .first_line = number / job->lane_blocks % job->line_blocks * job->block_lines,
                   .first_lane = number % job->lane_blocks * job->code->width};
    block.lines = MIN(job->block_lines, job->lines->points - block.first_line);
    block.lanes = MIN(job->code->width, job->lanes->points - block.first_lane);
    int64_t starts[2];
    for (int i = 0; i < 2; i++)
        list_offsets(&job->product->matrices, i, block.matrix, 1, &starts[i]);
    block.sparse = operand_at(job->product, job->sparse, starts[job->sparse]);
    block.dense = operand_at(job->product, job->dense, starts[job->dense]);
    return block;
}

static void run_block(const void *opaque, int64_t number, void *memory) {
    const Job *job = opaque;
    const Nest *depth = &job->product->depth;
    Scratch *scratch = memory;
    Block block = block_at(job, number);
    list_offsets(job->lines, job->sparse, block.first_line, block.lines, scratch->lines);
    list_offsets(job->lanes, job->dense, block.first_lane, block.lanes, scratch->lanes);
    memset(scratch->panel, 0, (size_t)(STEPS * job->code->width) * sizeof(float));
    memset(scratch->sums, 0, (size_t)(block.lines * job->code->width) * sizeof(float));
    for (int64_t first = 0; first < depth->points; first += STEPS) {
        int64_t steps = MIN(STEPS, depth->points - first);
        list_offsets(depth, job->sparse, first, steps, scratch->sparse_depth);
        list_offsets(depth, job->dense, first, steps, scratch->dense_depth);
        Patch patch = find_patch(job, &block, steps, scratch);
        find_masks(&block, patch, steps, scratch);
        pack_panel(job, &block, steps, scratch);
        carry_sections(job->product, first / STEPS, first + steps == depth->points, scratch->sums, scratch->totals,
                       block.lines * job->code->width);
        job->code->tile(patch.floats, patch.lines, scratch->masks, block.lines, patch.depth, scratch->panel,
                        scratch->sums);
    }
    finish_block(job, &block, scratch);
}

void multiply_sparsely(CpuDevice *cpu, const Product *product) {
    const CpuSparse *code = product->kernel->sparse;
    Nest columns = {1, product->columns, {{product->columns, {[OPERAND_B] = product->column_stride}}}};
    Job job = code->is_b ? (Job){product, code, &columns, &product->rows, .sparse = OPERAND_B, .dense = OPERAND_A}
                         : (Job){product, code, &product->rows, &columns, .sparse = OPERAND_A, .dense = OPERAND_B};
    job.lane_blocks = CEIL_DIV(job.lanes->points, code->width);
    int64_t others = product->matrices.points * job.lane_blocks;
    int64_t most_lines = product->kernel->small_blocks ? SPARSE_LINE_UNIT : MOST_LINES;
    int64_t parts = MAX(CEIL_DIV(job.lines->points, most_lines), CEIL_DIV(cpu_thread_count(cpu), others));
    job.block_lines = ROUND_UP(CEIL_DIV(job.lines->points, parts), SPARSE_LINE_UNIT);
    job.line_blocks = CEIL_DIV(job.lines->points, job.block_lines);
    cpu_run_tasks(cpu, run_block, &job, others * job.line_blocks);
}
