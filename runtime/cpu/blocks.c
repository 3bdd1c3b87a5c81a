// Runs a contraction a block at a time, around generated tiles.
//
// A task is a block of rows and columns. For each block of depth it packs b into panels that stay in the second-level
// cache, and runs a register tile over every few rows and each panel. The epilogue takes each tile's sums while they
// are in the first-level cache. Where it would only store them, the tiles do that themselves.
//
// The tables leave out the rows and the steps of depth that zero_lines.h finds, and blocks count only the rest.
//
// Each block of depth is summed apart, and the blocks are added in order. Their depth follows from the data alone, so
// the result does not depend on the thread count.
#include "runtime/cpu/block.h"
#include "runtime/cpu/shared_run.h"

enum {
    TASKS_PER_THREAD = 64,   // so that the last one leaves the others waiting only briefly
    PACKING_ROWS = 8,        // packing b costs about as much as multiplying so many rows
    FEWEST_PAIRED_ROWS = 96, // that repay the balancing of b
    WIDE_FOR_PAIRS = 192,    // columns, from which those of a are repaid soon too
    HELPED_FROM = 32,        // of the smallest tasks for each thread: a shorter launch gains nothing by help
    MOST_OFFERS = 64,
    NOT_LISTED = -1,
};

// ---- Tables ----

static void list_rows(const Job *job, const Block *block, Scratch *scratch) {
    if (scratch->listed_row == block->first_row)
        return;
    scratch->listed_row = block->first_row;
    const Nest *nest = &job->product->rows;
    list_live_offsets(nest, job->live_rows, OPERAND_A, block->first_row, block->rows, scratch->rows);
    for (int i = 0; i < CPU_ROWS_READ; i++) // a last tile may compute rows that nothing reads
        scratch->rows[block->rows + i] = scratch->rows[0];
    if (job->product->result)
        list_live_offsets(nest, job->live_rows, RESULT, block->first_row, block->rows, scratch->result_rows);
    if (job->live_rows) {
        scratch->live_rows[block->rows] = (int32_t)nest->points;
        list_live_points(job->live_rows, block->first_row, MIN(block->rows + 1, job->work.rows - block->first_row),
                         scratch->live_rows);
    }
}

static void list_depth(const Job *job, const Block *block, Scratch *scratch) {
    if (scratch->listed_depth == block->first_depth)
        return;
    scratch->listed_depth = block->first_depth;
    const Nest *nest = &job->product->depth;
    list_live_offsets(nest, job->live_depth, OPERAND_A, block->first_depth, block->depth, scratch->a_depth);
    if (!job->work.b_is_packed && !job->product->kept)
        list_live_offsets(nest, job->live_depth, OPERAND_B, block->first_depth, block->depth, scratch->b_depth);
}

// ---- Blocks ----

// Tiles store whole panels, and know nothing of a deep sum's sections.
static bool may_store_result(const Job *job, const Block *block) {
    const CpuContractionKernel *kernel = job->product->kernel;
    int64_t rest = block->columns % kernel->full.width;
    return job->product->result && !job->blocking.is_deep && (rest == 0 || rest == kernel->last.width);
}

static Block block_at(const Job *job, int64_t number) {
    const Product *product = job->product;
    const Blocking *blocking = &job->blocking;
    Block block = {.matrix = number / (blocking->row_blocks * blocking->column_blocks),
                   .first_row = number / blocking->column_blocks % blocking->row_blocks * blocking->rows,
                   .first_column = number % blocking->column_blocks * blocking->columns};
    block.rows = MIN(blocking->rows, job->work.rows - block.first_row);
    block.columns = MIN(blocking->columns, product->columns - block.first_column);
    int64_t offsets[ARRAY_COUNT];
    offsets_at(&product->matrices, block.matrix, offsets);
    block.a = offsets[OPERAND_A];
    block.b = offsets[OPERAND_B];
    if (may_store_result(job, &block))
        block.result = product->result + offsets[RESULT] + block.first_column;
    start_depth_at(job, &block, 0);
    return block;
}

// Those that one call of the tiles makes of memory.
static int64_t count_requests(const Job *job, int64_t depth) {
    if (!job->work.is_paired)
        return depth / CPU_TILE_RUN;
    CpuPairedTiling tiling = job->product->kernel->paired->tiling;
    return tiling.requests ? tiling.at_once * tiling.requests : depth / PAIRED_ROUND;
}

static void begin_rows(const Job *job, const Block *block, Scratch *scratch) {
    expect_nothing(&scratch->ahead, count_requests(job, block->depth));
    (job->work.is_paired ? prepare_paired_rows : prepare_plain_rows)(job, block, scratch);
}

static void multiply_rows(const Job *job, const Block *block, int64_t first, int64_t end, Scratch *scratch) {
    (job->work.is_paired ? multiply_in_pairs : multiply_plainly)(job, block, first, end, scratch);
}

// Threads are dealt runs of blocks, so each is likely to go on to the next.
static void look_ahead(const Job *job, const Block *block, int64_t number, Lookahead *ahead) {
    Block next = *block;
    if (!is_last_depth(job, block))
        start_depth_at(job, &next, block->first_depth + block->depth);
    else if (number + 1 < job->blocking.count)
        next = block_at(job, number + 1);
    expect_panels(job, block, &next, ahead);
}

// ---- Help with the last blocks ----
//
// Cores seldom run equally fast, and smaller tasks would each pack their own panels. So the tasks that start last offer
// the rows of their last block of depth, in bands, and a thread that has nothing left multiplies some by the owner's
// panels. It waits until every task has started, since a further one would overwrite those.

typedef struct {
    alignas(2 * DLC_ALIGNMENT) SharedRun bands;
    Block block;
} Offer;

typedef struct Offers {
    _Atomic int64_t tasks_started;
    int64_t count;
    Offer items[MOST_OFFERS];
} Offers;

// Bands cut the rows into the same tiles as the earlier blocks of depth did, which know where they left their sums.
static int64_t band_rows(const Job *job) {
    const CpuContractionKernel *kernel = job->product->kernel;
    if (job->work.is_paired)
        return kernel->paired->turn_strip ? paired_strip_rows(&job->work)
                                          : PAIRED_MOST_TILES * kernel->paired->tiling.rows;
    return kernel->pack_strip ? kernel->strip_rows : 4 * kernel->tile_rows;
}

// The last has from a half to one and a half times the others' rows.
static int64_t count_bands(const Job *job, const Block *block) {
    return MAX((block->rows + band_rows(job) / 2) / band_rows(job), 1);
}

static void multiply_band(const Job *job, const Block *block, int64_t band, Scratch *scratch) {
    int64_t first = band * band_rows(job);
    multiply_rows(job, block, first, band + 1 < count_bands(job, block) ? first + band_rows(job) : block->rows,
                  scratch);
}

static void multiply_with_help(const Job *job, const Block *block, Offer *offer, Scratch *scratch) {
    offer->block = *block;
    share_run(&offer->bands, 1, count_bands(job, block));
    for (int64_t band = 0; band != NONE_LEFT; band = take_from_run(&offer->bands, true))
        multiply_band(job, block, band, scratch);
}

static void help(const Job *job, Offer *offer, Scratch *scratch) {
    int64_t band = take_from_run(&offer->bands, false);
    if (band == NONE_LEFT)
        return;
    const Block *block = &offer->block;
    list_rows(job, block, scratch);
    list_depth(job, block, scratch);
    begin_rows(job, block, scratch);
    for (; band != NONE_LEFT; band = take_from_run(&offer->bands, false))
        multiply_band(job, block, band, scratch);
}

// ---- Tasks ----

// `offer` may be NULL.
static void run_block(const Job *job, int64_t number, Offer *offer, Scratch *scratch) {
    Block block = block_at(job, number);
    block.sums = job->blocking.depth < job->work.depth ? scratch->sums : NULL;
    list_rows(job, &block, scratch);
    if (job->live_rows && block.first_row == 0)
        finish_zero_rows(block_columns(job, &block), 0, scratch->live_rows[0]);
    for (int64_t first = 0; first < job->work.depth; first += job->blocking.depth) {
        start_depth_at(job, &block, first);
        list_depth(job, &block, scratch);
        find_panels(job, &block, scratch);
        begin_rows(job, &block, scratch);
        look_ahead(job, &block, number, &scratch->ahead);
        if (job->blocking.is_deep)
            carry_sections(job->product, first / job->blocking.depth, is_last_depth(job, &block), scratch->deep_sums,
                           scratch->totals, block.rows * job->blocking.columns);
        if (offer && is_last_depth(job, &block))
            multiply_with_help(job, &block, offer, scratch);
        else
            multiply_rows(job, &block, 0, block.rows, scratch);
    }
}

static void run_task(const void *opaque, int64_t task, void *room) {
    const Job *job = opaque;
    Scratch *scratch = room;
    Offers *offers = job->offers;
    int64_t later_tasks = offers ? job->tasks - 1 - atomic_fetch_add(&offers->tasks_started, 1) : 0;
    Offer *offer = offers && later_tasks < offers->count ? &offers->items[later_tasks] : NULL;
    scratch->listed_row = scratch->listed_depth = NOT_LISTED;
    int64_t blocks = job->blocking.count, end = blocks * (task + 1) / job->tasks;
    for (int64_t number = blocks * task / job->tasks; number < end; number++)
        run_block(job, number, number + 1 == end ? offer : NULL, scratch);
    if (offers && atomic_load(&offers->tasks_started) == job->tasks)
        for (int64_t i = 0; i < offers->count; i++)
            help(job, &offers->items[i], scratch);
}

// ---- The launch ----

static bool b_lies_as_a_panel(const Product *product) {
    return !product->kernel->operands[OPERAND_B].widen && product->column_stride == 1 &&
           product->columns == product->kernel->full.width && product->depth.count == 1 &&
           product->depth.loops[0].strides[OPERAND_B] == product->columns;
}

// Kept panels are balanced or not once, whatever rows come.
static bool is_worth_pairing(const Extents *work) {
    const Product *product = work->product;
    if (!product->kernel->paired || work->b_is_packed)
        return false;
    if (product->kernel->small_blocks)
        return true;
    if (work->depth < PAIRED_LEAST_DEPTH || product->columns < PAIRED_FEWEST_COLUMNS)
        return false;
    if (product->may_be_kept)
        return product->columns >= WIDE_FOR_PAIRS;
    return work->rows >= (product->columns >= WIDE_FOR_PAIRS ? FEWEST_PAIRED_ROWS : 4 * FEWEST_PAIRED_ROWS);
}

static int64_t elements_of_b(const Product *product) {
    return product->matrices.points * product->columns * product->depth.points;
}

static int64_t most_tasks_for(const Product *product) {
    if (product->kernel->small_blocks)
        return INT32_MAX;
    return MAX(1, (product->rows.points + PACKING_ROWS) * elements_of_b(product) / SMALLEST_TASK);
}

void multiply_in_blocks(CpuDevice *cpu, const Product *product) {
    Job job = {.product = product, .work = {product, product->rows.points, .depth = product->depth.points}};
    LiveLines live;
    if (find_live_rows(cpu, product, &live)) {
        job.live_rows = &live;
        job.work.rows = live.count;
    } else if (!product->may_be_kept && find_live_depth(cpu, product, &live)) {
        job.live_depth = &live;
        job.work.depth = live.count;
    }
    job.work.b_is_packed = !job.live_depth && b_lies_as_a_panel(product);
    job.work.is_paired = is_worth_pairing(&job.work);
    int64_t most_tasks = most_tasks_for(product), threads = MIN(cpu_thread_count(cpu), most_tasks);
    job.blocking = choose_blocking(&job.work, threads, cpu_cache_bytes(cpu));
    if (product->kept && !product->is_prepared)
        cpu_run_tasks(cpu, keep_panels, &job, CEIL_DIV(job.work.depth, job.blocking.depth));
    job.panels_are_cached =
        job.work.b_is_packed && elements_of_b(product) * (int64_t)sizeof(float) <= threads * cpu_cache_bytes(cpu);
    job.streams = locate_streams(product);
    job.tasks = MIN(MIN(job.blocking.count, most_tasks), TASKS_PER_THREAD * threads);
    Offers offers;
    if (threads > 1 && most_tasks >= HELPED_FROM * threads) {
        job.offers = &offers;
        offers.count = MIN(threads, MOST_OFFERS);
        atomic_init(&offers.tasks_started, 0);
        for (int64_t i = 0; i < offers.count; i++)
            atomic_init(&offers.items[i].bands, 0);
    }
    cpu_run_tasks(cpu, run_task, &job, job.tasks);
}
