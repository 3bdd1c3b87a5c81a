// Where a block's sums wait for the next block of depth, and how they get to the epilogue.
#include "runtime/cpu/block.h"

static bool are_evenly_spaced(const int64_t *offsets, int64_t count) {
    int64_t differences = 0;
    for (int64_t i = 2; i < count; i++)
        differences |= (offsets[i] - offsets[i - 1]) ^ (offsets[1] - offsets[0]);
    return !differences;
}

Sums place_sums(const Job *job, const Block *block, int64_t row, int64_t count, bool is_exact, Scratch *scratch) {
    const int64_t *places = scratch->result_rows + row;
    if (block->result && is_exact && are_evenly_spaced(places, count))
        return (Sums){block->result + places[0], places[1] - places[0], .is_result = true};
    float *start = block->sums ? block->sums + row * job->blocking.columns : scratch->sums;
    return (Sums){start, .stride = job->blocking.columns};
}

// Rows [first, end) of the matrix.
static void finish_rows(const Job *job, const Block *block, int64_t first, int64_t end, const float *sums,
                        int64_t stride) {
    const Product *product = job->product;
    product->kernel->epilogue(product->arguments, product->sizes, block->matrix, first, end, block->first_column,
                              block->first_column + block->columns, sums, stride);
}

void finish_zero_rows(const Job *job, const Block *block, int64_t first, int64_t end) {
    static const float zeros[MOST_BLOCK_COLUMNS + 4 * LINE_FLOATS]; // an epilogue reads whole vectors
    if (first < end)
        finish_rows(job, block, first, end, zeros, 0);
}

void finish_sums(const Job *job, const Block *block, int64_t row, int64_t count, Sums sums, const Scratch *scratch) {
    if (!job->live_rows) {
        if (!sums.is_result)
            finish_rows(job, block, block->first_row + row, block->first_row + row + count, sums.start, sums.stride);
        return;
    }
    for (int64_t done = 0, length; done < count; done += length) {
        const int32_t *rows = scratch->live_rows + row + done;
        length = run_length(rows, count - done);
        if (!sums.is_result)
            finish_rows(job, block, rows[0], rows[0] + length, sums.start + done * sums.stride, sums.stride);
        finish_zero_rows(job, block, rows[0] + length, rows[length]);
    }
}
