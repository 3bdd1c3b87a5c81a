// Runs plain tiles over a block's rows. They read `a` in place, through a table of row offsets and one of depth
// offsets: that is all that a convolution's windows, a transpose or a slice need. If it is narrow, each tile's rows are
// widened first, once for all the panels.
#include "runtime/cpu/block.h"

// Runs a tile over each panel, for `count` rows of the block from `row`. Those are the first that `a` lists.
static void multiply_by_panels(const Job *job, const Block *block, RowsOfA a, int64_t row, int64_t count, Sums sums,
                               Scratch *scratch) {
    // Copies, since the panels that go by leave nothing else in the first cache.
    const CpuContractionKernel *kernel = job->product->kernel;
    CpuTile *full_tile = kernel->full.tiles[count], *last_tile = kernel->last.tiles[count];
    int64_t width = kernel->full.width, full = full_columns(job, block);
    bool fetches_streams = is_last_depth(job, block) && !sums.is_result;
    for (int64_t column = 0; column < block->columns; column += width) {
        if (fetches_streams)
            expect_epilogue(job, block, row, count, column, scratch);
        CpuTile *tile = column < full ? full_tile : last_tile;
        Fetch fetch = next_fetch(&scratch->ahead);
        tile(a.start, a.rows, a.depth, block->depth, block->panels + column * block->depth, sums.start + column,
             sums.stride, block->first_depth > 0, fetch.start, fetch.offsets);
    }
}

// Rows [first, end) of the block, which are the first that `a` lists.
static void multiply_rows(const Job *job, const Block *block, RowsOfA a, int64_t first, int64_t end, Scratch *scratch) {
    for (int64_t row = first, count; row < end; row += count, a.rows += count) {
        int64_t tile_rows = job->product->kernel->tile_rows;
        count = rows_of_next_tile(end - row, tile_rows);
        Sums sums = place_sums(job, block, row, count, count == tile_rows || count == CPU_SHORT_TILE_ROWS, scratch);
        multiply_by_panels(job, block, a, row, count, sums, scratch);
        if (is_last_depth(job, block))
            finish_sums(job, block, row, count, sums, scratch);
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

// When a is stored transposed, a tile would take a few floats from each of hundreds of far-apart cache lines, which
// evict one another. So its rows are first copied out, a strip at a time.
static void multiply_by_strips(const Job *job, const Block *block, int64_t first_row, int64_t end_row,
                               Scratch *scratch) {
    static const int64_t consecutive[MOST_STRIP_ROWS + CPU_ROWS_READ] = {
        0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23,
        24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47};
    int64_t strip_rows = job->product->kernel->strip_rows;
    for (int64_t first = first_row; first < end_row; first += strip_rows) {
        int64_t end = MIN(first + strip_rows, end_row);
        const int64_t *rows = scratch->rows + first;
        if (!are_consecutive(rows, end - first)) {
            multiply_without_strips(job, block, first, end, scratch);
            continue;
        }
        job->product->kernel->pack_strip(operand_at(job->product, OPERAND_A, block->a + rows[0]), scratch->a_depth,
                                         block->depth, 1, end - first, scratch->strip, job->product->origin);
        const float *next = row_to_fetch(job, block, end, scratch);
        if (next)
            expect_strip(&scratch->ahead, next, strip_rows, scratch->a_depth, block->depth);
        multiply_rows(job, block, (RowsOfA){scratch->strip, consecutive, scratch->strip_depth}, first, end, scratch);
    }
}

void prepare_plain_rows(const Job *job, const Block *block, Scratch *scratch) {
    const CpuContractionKernel *kernel = job->product->kernel;
    for (int64_t k = 0; k < block->depth && kernel->pack_strip; k++)
        scratch->strip_depth[k] = k * kernel->strip_rows;
}

void multiply_plainly(const Job *job, const Block *block, int64_t first, int64_t end, Scratch *scratch) {
    if (job->product->kernel->pack_strip)
        multiply_by_strips(job, block, first, end, scratch);
    else
        multiply_without_strips(job, block, first, end, scratch);
}
