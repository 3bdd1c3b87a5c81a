#include "runtime/cpu/blocking.h"

#include "common/macros.h"

// bench/sweep.py tries other values.
enum {
    STRIP_STEPS = 128, // of depth, for a strip of 24 rows to stay in the first cache. Wider vectors have larger caches.
    PANEL_SHARE = 2,   // the panels get this part of the second cache, and the rest is for a and the sums
    FEWEST_PANEL_FLOATS = 32 * 1024,
    FEWEST_PAIRED_FLOATS = PAIRED_MOST_DEPTH * PAIRED_MOST_DEPTH,
    SMALL_PANEL_FLOATS = 4 * 1024, // half of the smallest first cache
    DEEP_SECTIONS = 4,             // with fewer, the room for their totals is worth more than the last bit or two
    DEPTH_UNIT = 16,
    ENOUGH_BLOCKS = 16, // for each thread: more would share out no better
};

// The cycles that each step of depth takes.
enum {
    ROW_CYCLES = 2,      // for one row of a tile
    PACKING_CYCLES = 28, // for a panel
    READING_CYCLES = 2,  // for a panel that is packed already
    BLOCK_CYCLES = 2,    // for listing its offsets
};
static const double ROW_READING_CYCLES = 0.1, ROW_PACKING_CYCLES = 1.5; // for a row of a, in place or in a strip
static const double ROW_BALANCING_CYCLES = 1.5;

// Threads seldom finish together, and the first to do so waits for this part of a block.
static const double LAST_WAIT = 0.05;

static int64_t parts_needed(int64_t total, int64_t largest, int64_t unit) {
    return CEIL_DIV(total, MAX(largest / unit, 1) * unit);
}

static int64_t row_unit(const Extents *work) {
    const CpuContractionKernel *kernel = work->product->kernel;
    return kernel->pack_strip && !work->is_paired ? kernel->strip_rows : rows_at_once(work);
}

// Threads share rows more evenly in these, and a block's last tiles are short.
static int64_t finest_row_unit(const Extents *work) {
    if (work->is_paired)
        return work->product->kernel->paired->tiling.rows;
    bool has_short_tiles =
        !work->product->kernel->pack_strip && work->product->kernel->tile_rows < 2L * CPU_SHORT_TILE_ROWS;
    return has_short_tiles && work->rows > 16 * row_unit(work) ? 2 : row_unit(work);
}

// Then a panel should never leave the first-level cache. Kept panels have one depth, whatever the rows.
static bool uses_panels_once(const Extents *work) {
    return work->rows <= work->product->kernel->tile_rows && !work->product->may_be_kept;
}

// ---- The largest blocks that fit. ----

static int64_t most_depth(const Extents *work) {
    const CpuContractionKernel *kernel = work->product->kernel;
    if (work->is_paired && (work->product->may_be_kept || !kernel->small_blocks))
        return PAIRED_MOST_DEPTH;
    if (kernel->small_blocks)
        return DEPTH_UNIT;
    if (uses_panels_once(work))
        return MIN(SMALL_PANEL_FLOATS / kernel->full.width, MOST_BLOCK_DEPTH);
    if (!kernel->pack_strip)
        return MOST_BLOCK_DEPTH;
    int64_t steps = kernel->strip_rows == MOST_STRIP_ROWS ? 2 * STRIP_STEPS : STRIP_STEPS;
    return MIN(steps, MOST_BLOCK_DEPTH);
}

// A block's panels must stay in the second-level cache.
static int64_t most_columns(const Extents *work, const Blocking *blocking, int64_t cache_bytes) {
    const CpuContractionKernel *kernel = work->product->kernel;
    if (kernel->small_blocks)
        return 2 * kernel->full.width;
    if (uses_panels_once(work))
        return kernel->full.width;
    int64_t cache_floats = cache_bytes / (int64_t)sizeof(float);
    int64_t panel_floats = MIN(MAX(cache_floats / PANEL_SHARE, FEWEST_PANEL_FLOATS), PLAIN_PANEL_FLOATS);
    if (work->is_paired) // each row is balanced again for each block of columns
        panel_floats = MIN(MAX(cache_floats / PANEL_SHARE, FEWEST_PAIRED_FLOATS), PAIRED_PANEL_FLOATS);
    int64_t widest = blocking->is_deep ? MOST_BLOCK_COLUMNS / 2 : MOST_BLOCK_COLUMNS;
    return MIN(widest, panel_floats / blocking->depth);
}

// With several blocks of depth, a block's sums wait in the scratch memory for the next, and must fit there.
static int64_t most_rows(const Extents *work, const Blocking *blocking, int64_t columns) {
    const CpuContractionKernel *kernel = work->product->kernel;
    if (kernel->small_blocks)
        return 2 * row_unit(work);
    if (work->depth == blocking->depth)
        return MOST_BLOCK_ROWS;
    int64_t sum_floats = blocking->is_deep ? DEEP_SUM_FLOATS : SUM_FLOATS;
    return MIN(MOST_BLOCK_ROWS, sum_floats / columns - CPU_MOST_TILE_ROWS);
}

// ---- Smaller blocks may share out better among the threads. ----

static Blocking cut_into(const Extents *work, Blocking blocking, int64_t row_parts, int64_t column_parts) {
    const Product *product = work->product;
    blocking.rows = part_size(work->rows, row_parts, finest_row_unit(work));
    blocking.columns = part_size(product->columns, column_parts, product->kernel->full.width);
    blocking.row_blocks = CEIL_DIV(work->rows, blocking.rows);
    blocking.column_blocks = CEIL_DIV(product->columns, blocking.columns);
    blocking.count = product->matrices.points * blocking.row_blocks * blocking.column_blocks;
    return blocking;
}

static double cycles_to_get_panel(const Extents *work) {
    if (work->product->kept)
        return READING_CYCLES;
    return work->b_is_packed ? 0 : PACKING_CYCLES;
}

// With kept panels, what is left to save is the traffic between cores. The launches before and after share out rows, so
// threads that share out columns fetch half of a, and hand over half of their results.
static double cycles_to_get_row(const Extents *work, const Blocking *blocking, int64_t threads) {
    const Product *product = work->product;
    double own = product->kernel->pack_strip ? ROW_PACKING_CYCLES : ROW_READING_CYCLES;
    if (product->kept && blocking->column_blocks >= threads)
        own = (double)(work->depth + product->columns) / (double)work->depth / 2;
    return work->is_paired ? own + ROW_BALANCING_CYCLES : own;
}

// About the cycles that the slowest thread takes, for each step of depth.
static double estimate_time(const Extents *work, const Blocking *blocking, int64_t threads) {
    double rows = (double)blocking->rows;
    double panels = (double)blocking->columns / (double)work->product->kernel->full.width;
    double block = ROW_CYCLES * rows * panels + panels * cycles_to_get_panel(work) +
                   rows * cycles_to_get_row(work, blocking, threads) + BLOCK_CYCLES;
    int64_t rounds = CEIL_DIV(blocking->count, threads);
    return ((double)rounds + (threads > 1 ? LAST_WAIT : 0)) * block;
}

static Blocking fastest_cut(const Extents *work, Blocking blocking, int64_t row_parts, int64_t column_parts,
                            int64_t threads) {
    Blocking best = cut_into(work, blocking, row_parts, column_parts);
    if (best.count >= ENOUGH_BLOCKS * threads)
        return best;
    int64_t panels = CEIL_DIV(work->product->columns, work->product->kernel->full.width);
    int64_t most_extra_columns = MIN(4 * threads - 1, panels - column_parts);
    for (int64_t extra_rows = 0; extra_rows < threads; extra_rows = next_trial(extra_rows))
        for (int64_t extra_columns = 0; extra_columns <= most_extra_columns;
             extra_columns = next_trial(extra_columns)) {
            Blocking trial = cut_into(work, blocking, row_parts + extra_rows, column_parts + extra_columns);
            if (estimate_time(work, &trial, threads) < estimate_time(work, &best, threads))
                best = trial;
        }
    return best;
}

// The depth comes first, then the columns that fit beside it, and then the rows that fit beside those.
Blocking choose_blocking(const Extents *work, int64_t threads, int64_t cache_bytes) {
    const Product *product = work->product;
    int64_t depth_parts = parts_needed(work->depth, most_depth(work), DEPTH_UNIT);
    Blocking blocking = {.depth = MIN(part_size(work->depth, depth_parts, DEPTH_UNIT), work->depth)};
    blocking.is_deep = work->depth > DEEP_SECTIONS * section_blocks(product) * blocking.depth;

    int64_t width = product->kernel->full.width;
    int64_t column_parts = parts_needed(product->columns, most_columns(work, &blocking, cache_bytes), width);
    int64_t columns = part_size(product->columns, column_parts, width);
    int64_t row_parts = parts_needed(work->rows, most_rows(work, &blocking, columns), row_unit(work));
    return fastest_cut(work, blocking, row_parts, column_parts, threads);
}
