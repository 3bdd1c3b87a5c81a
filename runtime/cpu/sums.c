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

void finish_sums(const Job *job, const Block *block, int64_t row, int64_t count, Sums sums, const Scratch *scratch) {
    Columns columns = block_columns(job, block);
    if (job->live_rows)
        finish_live_rows(columns, scratch->live_rows + row, count, sums.is_result ? NULL : sums.start, sums.stride);
    else if (!sums.is_result)
        finish_rows(columns, block->first_row + row, block->first_row + row + count, sums.start, sums.stride);
}
