// Multiplies tens or hundreds of rows by a larger matrix of weights, as reading a prompt or a sentence does.
//
// blocks.c would pack the weights, which costs as much as multiplying several rows, and would wait for memory while it
// did so. This computes the transposed product instead. The rows are packed, a tile takes a few lines of the weights
// as they lie, and it asks for the next few meanwhile. The sums are turned back for the epilogue.
#include "common/macros.h"
#include "runtime/cpu/streams.h"

#include <assert.h>
#include <stdalign.h>
#include <string.h>

enum {
    FORCED_ROWS = 40,   // for tests, in place of CPU_MOST_TURNED_ROWS
    MOST_DEPTH = 576,   // of a block: its packed rows stay in the second-level cache, and a tile's lines in the first
    MOST_BLOCKS = 64,   // of depth, which are added in 32 bits
    MOST_COLUMNS = 768, // of a task, which packs its rows for them
    MOST_GROUP = CPU_MOST_TURNED_LINES / 2 * 64,
    LINE_STRIDE = MOST_DEPTH + LINE_FLOATS,
};

typedef struct {
    alignas(DLC_ALIGNMENT) float panels[CPU_TURNED_ROWS * MOST_DEPTH];
    float lines[CPU_MOST_TURNED_LINES][LINE_STRIDE];
    float turned[MOST_COLUMNS][CPU_TURNED_ROWS];
    float sums[CPU_TURNED_ROWS * MOST_GROUP];
    int64_t depth_offsets[MOST_DEPTH];
} Scratch;

static_assert(sizeof(Scratch) <= CPU_CONTRACTION_SCRATCH, "the compiler plans this much");

typedef struct {
    const Product *product;
    int64_t row_stride, group; // the columns that the epilogue takes together: whole panels, and whole tiles
    int64_t block_rows, block_columns, block_depth, row_blocks;
    Streams streams;
} Job;

typedef struct {
    int64_t first_row, rows, first_column, columns, first_depth, depth;
} Block;

// From each of a's rows to the next, or -1 if that varies.
static int64_t row_stride(const Product *product) {
    int64_t stride = 0, rows = 1;
    for (int i = product->rows.count - 1; i >= 0; i--) {
        int64_t own = product->rows.loops[i].strides[OPERAND_A], extent = product->rows.loops[i].extent;
        stride = rows == 1 ? own : stride;
        if (extent > 1 && own != stride * rows)
            return -1;
        rows *= extent;
    }
    return stride;
}

static const char *line_of(const Product *product, int64_t column, int64_t first_depth) {
    return b_line_at(product, MIN(column, product->columns - 1) * product->column_stride + first_depth);
}

// The lines that follow those from `column` on, which may be the first of the next block of depth.
static CpuAhead lines_ahead(const Product *product, const Block *block, int64_t column) {
    int64_t next = column + product->kernel->few_rows->turned_lines, end_depth = block->first_depth + block->depth;
    bool starts_over = next >= block->columns && end_depth < product->depth.points;
    const char *start = starts_over ? line_of(product, block->first_column, end_depth)
                                    : line_of(product, block->first_column + next, block->first_depth);
    return (CpuAhead){start, b_bytes(product, product->column_stride), b_bytes(product, block->depth)};
}

// `sums` has a line for each of the block's columns from `column` on.
static void multiply_lines(const Product *product, const Block *block, int64_t column, float *sums, Scratch *scratch) {
    const CpuFewRows *few = product->kernel->few_rows;
    const float *lines[CPU_MOST_TURNED_LINES];
    for (int i = 0; i < few->turned_lines; i++) {
        const void *line = line_of(product, block->first_column + column + i, block->first_depth);
        if (few->unpack_b)
            few->unpack_b(line, block->depth, scratch->lines[i]);
        lines[i] = few->unpack_b ? scratch->lines[i] : line;
    }
    int64_t width = CPU_TURNED_VECTORS * few->lanes;
    CpuAhead ahead = lines_ahead(product, block, column);
    ahead.bytes = CEIL_DIV(ahead.bytes, CEIL_DIV(block->rows, width));
    for (int64_t row = 0; row < block->rows; row += width, ahead.start += ahead.bytes)
        few->turned[block->rows - row > few->lanes ? 2 : 1](scratch->panels + row * block->depth, lines, block->depth,
                                                            sums + row, block->first_depth, &ahead);
}

typedef float Quad __attribute__((vector_size(4 * sizeof(float))));

static void turn_square(const float *from, float *to, int64_t to_stride) {
    Quad in[4];
    for (int64_t i = 0; i < 4; i++)
        memcpy(&in[i], from + i * CPU_TURNED_ROWS, sizeof(Quad));
    Quad low[2] = {__builtin_shufflevector(in[0], in[2], 0, 4, 1, 5),
                   __builtin_shufflevector(in[1], in[3], 0, 4, 1, 5)};
    Quad high[2] = {__builtin_shufflevector(in[0], in[2], 2, 6, 3, 7),
                    __builtin_shufflevector(in[1], in[3], 2, 6, 3, 7)};
    *(Quad *)to = __builtin_shufflevector(low[0], low[1], 0, 4, 1, 5);
    *(Quad *)(to + to_stride) = __builtin_shufflevector(low[0], low[1], 2, 6, 3, 7);
    *(Quad *)(to + 2 * to_stride) = __builtin_shufflevector(high[0], high[1], 0, 4, 1, 5);
    *(Quad *)(to + 3 * to_stride) = __builtin_shufflevector(high[0], high[1], 2, 6, 3, 7);
}

static void finish_group(const Job *job, const Block *block, int64_t first, int64_t columns, const float *turned,
                         float *sums) {
    const Product *product = job->product;
    for (int64_t row = 0; row < block->rows; row += 4)
        for (int64_t column = 0; column < columns; column += 4)
            turn_square(turned + column * CPU_TURNED_ROWS + row, sums + row * job->group + column, job->group);
    first += block->first_column;
    product->kernel->epilogue(product->arguments, product->sizes, 0, block->first_row, block->first_row + block->rows,
                              first, first + columns, sums, job->group);
}

static void multiply_block(const Job *job, const Block *block, Scratch *scratch) {
    const Product *product = job->product;
    product->kernel->few_rows->pack_a(
        operand_at(product, OPERAND_A, block->first_row * job->row_stride + block->first_depth), scratch->depth_offsets,
        block->depth, job->row_stride, block->rows, scratch->panels, NULL);
    bool is_last = block->first_depth + block->depth == product->depth.points, is_only = is_last && !block->first_depth;
    for (int64_t first = 0; first < block->columns; first += job->group) {
        int64_t columns = MIN(job->group, block->columns - first), place = is_only ? 0 : first;
        int64_t lines = product->kernel->few_rows->turned_lines,
                share = CEIL_DIV(block->rows, CEIL_DIV(columns, lines));
        for (int64_t column = 0, row = 0; column < columns; column += lines, row += share) {
            if (is_last)
                prefetch_streams(&job->streams, 0, block->first_row + row, MIN(share, block->rows - row),
                                 block->first_column + first, columns);
            multiply_lines(product, block, first + column, scratch->turned[place + column], scratch);
        }
        if (is_last)
            finish_group(job, block, first, columns, scratch->turned[place], scratch->sums);
    }
}

static void run_task(const void *opaque, int64_t task, void *room) {
    const Job *job = opaque;
    const Product *product = job->product;
    Scratch *scratch = room;
    Block block = {.first_row = task % job->row_blocks * job->block_rows,
                   .first_column = task / job->row_blocks * job->block_columns};
    block.rows = MIN(job->block_rows, product->rows.points - block.first_row);
    block.columns = MIN(job->block_columns, product->columns - block.first_column);
    for (int64_t k = 0; k < job->block_depth; k++)
        scratch->depth_offsets[k] = k;
    for (; block.first_depth < product->depth.points; block.first_depth += job->block_depth) {
        block.depth = MIN(job->block_depth, product->depth.points - block.first_depth);
        multiply_block(job, &block, scratch);
    }
}

bool is_better_turned(const Product *product) {
    const CpuFewRows *few = product->kernel->few_rows;
    if (!few || !few->pack_a || row_stride(product) < 0 || product->depth.points > MOST_BLOCKS * (int64_t)MOST_DEPTH)
        return false;
    int64_t most = product->kernel->small_blocks ? FORCED_ROWS : MIN(CPU_MOST_TURNED_ROWS, product->columns);
    return product->kernel->operands[OPERAND_B].in_blocks || product->rows.points <= most;
}

void multiply_turned(CpuDevice *cpu, const Product *product) {
    const CpuContractionKernel *kernel = product->kernel;
    int64_t rows = product->rows.points, depth = product->depth.points, threads = cpu_thread_count(cpu);
    int64_t width = CPU_TURNED_VECTORS * kernel->few_rows->lanes;
    Job job = {product, row_stride(product), .group = kernel->few_rows->turned_lines / 2 * kernel->full.width,
               .streams = locate_streams(product)};
    assert(job.group <= MOST_GROUP);
    job.block_depth =
        part_size(depth, CEIL_DIV(depth, kernel->small_blocks ? DLC_BLOCK_ELEMENTS : MOST_DEPTH), DLC_BLOCK_ELEMENTS);
    job.block_rows = part_size(rows, CEIL_DIV(rows, kernel->small_blocks ? width : CPU_TURNED_ROWS), width);
    job.row_blocks = CEIL_DIV(rows, job.block_rows);
    int64_t parts = ROUND_UP(CEIL_DIV(product->columns, MOST_COLUMNS / job.group * job.group), threads);
    job.block_columns = part_size(product->columns, parts, kernel->full.width);
    cpu_run_tasks(cpu, run_task, &job, job.row_blocks * CEIL_DIV(product->columns, job.block_columns));
}
