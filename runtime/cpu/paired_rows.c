// Runs the tiles of common/abi/cpu_paired.h over a block's rows, which it balances a few tiles at a time.
#include "runtime/cpu/block.h"

// `count` rows of the block, from `row`.
static void multiply_by_panels(const Job *job, const Block *block, RowsOfA a, int64_t row, int64_t count,
                               Scratch *scratch) {
    const CpuPaired *code = job->product->kernel->paired;
    int64_t tile_rows = code->tiling.rows, tiles = CEIL_DIV(count, tile_rows), full = full_columns(job, block);
    for (int64_t tile = 0; tile < tiles; tile++)
        code->balance_rows(a.start, a.rows + tile * tile_rows, a.depth, block->depth,
                           scratch->balanced + tile * balanced_tile_floats(tile_rows));
    Sums sums = place_sums(job, block, row, count, count % tile_rows == 0, scratch);
    // Copies, since the panels that go by leave nothing else in the first cache.
    CpuPairedTiles *full_tiles = code->full.tiles[tile_rows], *last_tiles = code->last.tiles[tile_rows];
    bool fetches_streams = is_last_depth(job, block) && !sums.is_result;
    int64_t width = job->product->kernel->full.width;
    for (int64_t column = 0; column < block->columns; column += width) {
        if (fetches_streams)
            expect_epilogue(job, block, row, count, column, scratch);
        CpuPairedTiles *multiply = column < full ? full_tiles : last_tiles;
        Fetch fetch = next_fetch(&scratch->ahead);
        multiply(scratch->balanced, tiles, block->depth, block->panels + column * block->depth,
                 block->notes + column_notes_at(column), sums.start + column, sums.stride, block->first_depth > 0,
                 fetch.start, fetch.offsets);
    }
    if (is_last_depth(job, block))
        finish_sums(job, block, row, count, sums, scratch);
}

static void multiply_in_place(const Job *job, const Block *block, int64_t first, int64_t end, Scratch *scratch) {
    const void *a = operand_at(job->product, OPERAND_A, block->a);
    for (int64_t row = first, count; row < end; row += count) {
        count = MIN(rows_at_once(&job->work), end - row);
        const float *next = row_to_fetch(job, block, row + count, scratch);
        if (next)
            expect_rows(&scratch->ahead, next);
        multiply_by_panels(job, block, (RowsOfA){a, scratch->rows + row, scratch->a_depth}, row, count, scratch);
    }
}

static void turn_strip(const Job *job, const Block *block, int64_t first, int64_t count, Scratch *scratch) {
    CpuRun runs[PAIRED_STRIP_ROWS];
    int64_t run_count = list_runs(scratch->rows + first, count, runs);
    for (const CpuRun *run = runs; run < runs + run_count; run++)
        job->product->kernel->paired->turn_strip(operand_at(job->product, OPERAND_A, block->a + run->offset),
                                                 scratch->a_depth, block->depth, run->length,
                                                 scratch->turned[0][run->place]);
}

static void multiply_by_strips(const Job *job, const Block *block, int64_t first_row, int64_t end_row,
                               Scratch *scratch) {
    for (int64_t first = first_row, count; first < end_row; first += count) {
        count = MIN(paired_strip_rows(&job->work), end_row - first);
        turn_strip(job, block, first, count, scratch);
        const float *next = row_to_fetch(job, block, first + count, scratch);
        if (next)
            expect_strip(&scratch->ahead, next, paired_strip_rows(&job->work), scratch->a_depth, block->depth);
        int64_t rows[PAIRED_STRIP_ROWS];
        for (int64_t i = 0; i < PAIRED_STRIP_ROWS; i++) // a last tile may compute rows that nothing reads
            rows[i] = i < count ? i * PAIRED_ROUND : 0;
        for (int64_t i = 0; i < count; i += rows_at_once(&job->work))
            multiply_by_panels(job, block, (RowsOfA){scratch->turned, rows + i, scratch->strip_depth}, first + i,
                               MIN(rows_at_once(&job->work), count - i), scratch);
    }
}

void prepare_paired_rows(const Job *job, const Block *block, Scratch *scratch) {
    if (job->product->kernel->paired->turn_strip) {
        for (int64_t k = 0; k < block->depth; k += PAIRED_ROUND)
            scratch->strip_depth[k] = k * PAIRED_STRIP_ROWS;
        return;
    }
    const Nest *rows = &job->product->rows;
    int64_t usual_stride = rows->count ? rows->loops[rows->count - 1].strides[OPERAND_A] : 0;
    list_row_lines(&scratch->ahead, rows_at_once(&job->work), usual_stride, scratch->a_depth, block->depth);
}

void multiply_in_pairs(const Job *job, const Block *block, int64_t first, int64_t end, Scratch *scratch) {
    if (job->product->kernel->paired->turn_strip)
        multiply_by_strips(job, block, first, end, scratch);
    else
        multiply_in_place(job, block, first, end, scratch);
}
