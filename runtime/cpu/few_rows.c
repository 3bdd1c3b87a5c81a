// Multiplies a few rows by a matrix that is too large to be worth packing for them, as a step of generation does.
//
// The matrix `b` is read once, where it lies, a line after another. Each way puts the vectors' lanes along another
// axis:
//
//   dots     up to 4 rows, and b's lines run along the depth      the lanes share a dot product
//   blend    up to 4 rows, and b's lines run along the columns    the sums are a blend of those lines
//   turned   more rows, and b's lines run along the depth         the rows are packed instead of b: see turned.c
//
// Each sum is added in an order that depends on the sizes alone.
#include "common/macros.h"
#include "runtime/cpu/product.h"

#include <assert.h>
#include <stdalign.h>
#include <string.h>

enum {

    BLENDED_AT_ONCE = 32,   // lines, which stay in the caches from one row to the next
    BLENDED_SECTION = 2048, // lines, whose sums no lanes share
    SMALLEST_TASK = 24000,  // elements of b: fewer are read before another thread could take them
    LONG_TASK = 256 * 1024, // likewise: enough to forget the wait with which each stream begins
    TASKS_PER_THREAD = 16,
};

typedef struct {
    alignas(DLC_ALIGNMENT) float a[CPU_FEW_ROWS][CPU_DOT_STRIDE];
    float sums[CPU_FEW_ROWS][CPU_DOT_STRIDE];
    double totals[CPU_FEW_ROWS][CPU_DOT_LENGTH];
} Scratch;

static_assert(sizeof(Scratch) <= CPU_CONTRACTION_SCRATCH, "the compiler plans this much");

typedef struct {
    const Product *product;
    int64_t block_columns, column_blocks, blocks, tasks;
} Job;

// Some columns of one matrix.
typedef struct {
    int64_t a_rows[CPU_FEW_ROWS], b; // offsets in the operands
    int64_t columns;
} Block;

// Zeros follow each, up to a whole vector.
static void copy_rows(const Product *product, const Block *block, int64_t first, int64_t depth, Scratch *scratch) {
    CpuUnpack *unpack = product->kernel->few_rows->unpack_a;
    for (int64_t row = 0; row < product->rows.points; row++) {
        const void *from = operand_at(product, OPERAND_A, block->a_rows[row] + first);
        if (unpack)
            unpack(from, depth, scratch->a[row]);
        else
            memcpy(scratch->a[row], from, (size_t)depth * sizeof(float));
        memset(scratch->a[row] + depth, 0, LINE_FLOATS * sizeof(float));
    }
}

static void take_dots(const Product *product, const Block *block, int64_t first, int64_t depth, Scratch *scratch) {
    CpuStreamer *const *dots = product->kernel->few_rows->dots;
    int64_t together = dots[product->rows.points] ? product->rows.points : 1;
    for (int64_t row = 0; row < product->rows.points; row += together)
        dots[together](scratch->a[row], b_line_at(product, block->b + first), b_bytes(product, product->column_stride),
                       depth, block->columns, scratch->sums[row]);
}

static void take_blends(const Product *product, const Block *block, int64_t first, int64_t depth, Scratch *scratch) {
    int64_t stride = product->depth.loops[0].strides[OPERAND_B];
    for (int64_t row = 0; row < product->rows.points; row++)
        memset(scratch->sums[row], 0, (size_t)ROUND_UP(block->columns, LINE_FLOATS) * sizeof(float));
    for (int64_t k = 0; k < depth; k += BLENDED_AT_ONCE)
        for (int64_t row = 0; row < product->rows.points; row++)
            product->kernel->few_rows->blend(scratch->a[row] + k, b_line_at(product, block->b + (first + k) * stride),
                                             b_bytes(product, stride), MIN(BLENDED_AT_ONCE, depth - k), block->columns,
                                             scratch->sums[row]);
}

// A deep sum is taken in sections, which are added in 64 bits.
static void sum_block(const Product *product, const Block *block, Scratch *scratch) {
    int64_t depth = product->depth.points, most = product->kernel->few_rows->blend ? BLENDED_SECTION : CPU_DOT_LENGTH;
    most = product->kernel->small_blocks ? DLC_BLOCK_ELEMENTS : most;
    for (int64_t first = 0; first < depth; first += most) {
        int64_t count = MIN(most, depth - first);
        copy_rows(product, block, first, count, scratch);
        (product->kernel->few_rows->blend ? take_blends : take_dots)(product, block, first, count, scratch);
        for (int64_t row = 0; row < product->rows.points && depth > most; row++)
            for (int64_t column = 0; column < block->columns; column++) {
                double *total = &scratch->totals[row][column];
                *total = (first ? *total : 0) + scratch->sums[row][column];
                scratch->sums[row][column] = (float)*total;
            }
    }
}

static void run_block(const Job *job, int64_t number, Scratch *scratch) {
    const Product *product = job->product;
    int64_t matrix = number / job->column_blocks, first_column = number % job->column_blocks * job->block_columns, a;
    Block block = {.columns = MIN(job->block_columns, product->columns - first_column)};
    list_offsets(&product->matrices, OPERAND_A, matrix, 1, &a);
    list_offsets(&product->matrices, OPERAND_B, matrix, 1, &block.b);
    list_offsets(&product->rows, OPERAND_A, 0, product->rows.points, block.a_rows);
    for (int64_t row = 0; row < product->rows.points; row++)
        block.a_rows[row] += a;
    block.b += first_column * product->column_stride;
    sum_block(product, &block, scratch);
    product->kernel->epilogue(product->arguments, product->sizes, matrix, 0, product->rows.points, first_column,
                              first_column + block.columns, scratch->sums[0], CPU_DOT_STRIDE);
}

static void run_task(const void *opaque, int64_t task, void *scratch) {
    const Job *job = opaque;
    for (int64_t number = job->blocks * task / job->tasks; number < job->blocks * (task + 1) / job->tasks; number++)
        run_block(job, number, scratch);
}

// Blocks of columns end on the epilogue's vectors, and a blend's also on b's own blocks.
static int64_t column_unit(const CpuContractionKernel *kernel) {
    int64_t unit = kernel->full.width;
    while (kernel->few_rows->blend && unit % DLC_BLOCK_ELEMENTS)
        unit += kernel->full.width;
    return unit;
}

static int64_t count_tasks(const Product *product, int64_t threads) {
    int64_t elements = product->matrices.points * product->columns * product->depth.points;
    if (product->kernel->small_blocks)
        return TASKS_PER_THREAD * threads;
    if (elements < threads * SMALLEST_TASK)
        return MAX(1, elements / SMALLEST_TASK);
    // Narrower columns would shorten a blend's streams.
    int64_t each = product->kernel->few_rows->blend ? 1 : elements / threads / LONG_TASK;
    return threads * MAX(1, MIN(each, TASKS_PER_THREAD));
}

bool has_very_few_rows(const Product *product) {
    const CpuFewRows *few = product->kernel->few_rows;
    if (!few || !(few->blend || few->dots[1]))
        return false;
    return product->rows.points <= (few->blend || few->dots[2] ? CPU_FEW_ROWS : CPU_MOST_DOT_ROWS);
}

void multiply_very_few_rows(CpuDevice *cpu, const Product *product) {
    int64_t tasks = count_tasks(product, cpu_thread_count(cpu)), unit = column_unit(product->kernel);
    int64_t parts = CEIL_DIV(tasks, product->matrices.points);
    parts = ROUND_UP(CEIL_DIV(product->columns, CPU_DOT_LENGTH / unit * unit), parts);
    Job job = {product, .block_columns = ROUND_UP(CEIL_DIV(product->columns, parts), unit)};
    job.column_blocks = CEIL_DIV(product->columns, job.block_columns);
    job.blocks = product->matrices.points * job.column_blocks;
    job.tasks = MIN(job.blocks, tasks);
    cpu_run_tasks(cpu, run_task, &job, job.tasks);
}
