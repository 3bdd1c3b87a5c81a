// Attention, a block of queries against a block of keys at a time, so that the scores never leave the caches.
//
// A block's queries are cut into strips of a tile's rows, and each strip takes only the keys from the first that it
// sees to the last. That skips what causality, padding or a window hides.
//
// The backward pass finds all three gradients from one computation of the scores, so a task is a whole group of heads.
// Groups that would leave threads idle are split instead into tasks that own some queries, and tasks that own some
// keys. Either way each sum has the same terms in the same order, so the bits do not depend on the thread count.
#include "common/abi/cpu_attention.h"
#include "common/macros.h"
#include "runtime/cpu/zero_lines.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

enum {
    BACKWARD_QUERIES = ATTENTION_BLOCK / 2, // so that two blocks of scores and five of panels fit the second cache
    FEWEST_QUERIES = ATTENTION_BLOCK / 4,   // in a block: fewer would not repay the packing of the keys
    SMALLEST_TASK = 100 * 1000,             // multiplications
    FEW_QUERIES_COST = 8,                   // reading a key from memory takes as long as so many queries' products
    TASKS_PER_THREAD = 16,
    PARTS_PER_THREAD = 2, // of a split group's queries, and of its keys
};

static const double SPLIT_COST = 7.0 / 5; // both kinds of task compute the scores and their gradients

typedef struct {
    int64_t first, end;
} Range;

// A matrix's strides at this run's sizes, and their multiples for a block.
typedef struct {
    int64_t row_stride, column_stride;
    int64_t row_offsets[ATTENTION_BLOCK], column_offsets[ATTENTION_LARGEST_HEAD];
} Strides;

typedef struct {
    const CpuAttentionKernel *kernel;
    const Strides *strides; // of each matrix
    void *const *arguments;
    const int64_t *sizes;
    int64_t groups, members, queries, keys;
    int64_t block_queries, block_keys;
    int64_t whole_groups, query_parts, key_parts; // of the backward pass
    int64_t units, tasks;
    // Offsets for the tiles.
    int64_t consecutive[ATTENTION_BLOCK], score_rows[ATTENTION_BLOCK], panel_rows[CPU_MOST_TILE_ROWS];
} Job;

// Rows of a head's matrix as panels, which tiles can also read as their first operand.
typedef struct {
    float *panels;
    int64_t rows, columns;
    int64_t column_offsets[ATTENTION_LARGEST_HEAD];
} PackedRows;

// What a thread is working on.
typedef struct {
    const Job *job;
    const CpuAttentionKernel *kernel;
    int64_t head;
    const void *matrices[CPU_HEAD_MATRICES];
    Range queries, keys; // the blocks; the second has only keys that some query sees
    int64_t strips;
    Range seen[ATTENTION_BLOCK]; // by each strip, in whole panels
    CpuQueryState states[ATTENTION_BLOCK];
    PackedRows query, dy;
    float *key_columns, *value_columns, *weighted_rows; // panels of the block of keys
    float *scores, *score_gradients;
    float *sums, *key_sums, *value_sums;
} Work;

static int64_t length(Range range) {
    return range.end - range.first;
}

static Range overlap(Range a, Range b) {
    return (Range){MAX(a.first, b.first), MIN(a.end, b.end)};
}

static Range hull(Range a, Range b) {
    if (length(a) <= 0 || length(b) <= 0)
        return length(a) > 0 ? a : b;
    return (Range){MIN(a.first, b.first), MAX(a.end, b.end)};
}

static void clear(float *floats, int64_t count) {
    memset(floats, 0, (size_t)count * sizeof(float));
}

static float *take_floats(float **scratch, int64_t rows, int64_t stride) {
    float *taken = *scratch;
    *scratch += (rows + ATTENTION_SPARE_ROWS) * stride;
    return taken;
}

static void begin_work(Work *work, const Job *job, float *scratch) {
    work->job = job;
    work->kernel = job->kernel;
    int64_t stride = job->kernel->sum_stride;
    work->query.panels = take_floats(&scratch, job->block_queries, stride);
    work->dy.panels = take_floats(&scratch, job->block_queries, stride);
    work->sums = take_floats(&scratch, job->block_queries, stride);
    work->key_columns = take_floats(&scratch, job->block_keys, stride);
    work->value_columns = take_floats(&scratch, job->block_keys, stride);
    work->weighted_rows = take_floats(&scratch, job->block_keys, stride);
    work->scores = take_floats(&scratch, job->block_queries, ATTENTION_SCORE_STRIDE);
    work->score_gradients = take_floats(&scratch, job->block_queries, ATTENTION_SCORE_STRIDE);
    work->key_sums = take_floats(&scratch, job->kernel->held_keys, stride);
    work->value_sums = take_floats(&scratch, job->kernel->held_keys, stride);
}

static void call(const Work *work, CpuStripFunction *function, CpuStrip *strip) {
    strip->head = work->head;
    function(work->job->arguments, work->job->sizes, strip);
}

// ---- Packing ----

static const void *row_address(const Work *work, int matrix, int64_t row) {
    const CpuHeadMatrix *facts = &work->kernel->matrices[matrix];
    return (const char *)work->matrices[matrix] + row * work->job->strides[matrix].row_stride * facts->element_bytes;
}

// `count` is a multiple of 4, for the compiler to make vector code.
static void make_finite(float *floats, int64_t count) {
    for (float *end = floats + count; floats < end; floats += 4)
        for (int i = 0; i < 4; i++)
            floats[i] = fabsf(floats[i]) < INFINITY ? floats[i] : 0;
}

// The panels' depth runs along the matrix's rows, or if `transposes` along its columns.
static void pack(const Work *work, int matrix, Range rows, bool transposes, float *panels) {
    const CpuHeadMatrix *facts = &work->kernel->matrices[matrix];
    const Strides *strides = &work->job->strides[matrix];
    const void *first = row_address(work, matrix, rows.first);
    int64_t depth = transposes ? facts->columns : length(rows), columns = transposes ? length(rows) : facts->columns;
    if (transposes)
        facts->pack_transposed(first, strides->column_offsets, depth, strides->row_stride, columns, panels, NULL);
    else
        facts->pack(first, strides->row_offsets, depth, strides->column_stride, columns, panels, NULL);
    if (facts->is_made_finite)
        make_finite(panels, depth * ROUND_UP(columns, work->kernel->panel_width));
}

static void pack_queries(const Work *work, int matrix, PackedRows *packed) {
    int64_t width = work->kernel->panel_width;
    packed->rows = length(work->queries);
    packed->columns = work->kernel->matrices[matrix].columns;
    pack(work, matrix, work->queries, false, packed->panels);
    for (int64_t first = 0; first < packed->columns; first += width)
        for (int64_t i = 0; i < width; i++)
            packed->column_offsets[first + i] = first * packed->rows + i;
}

// ---- What each strip sees ----

static Range unmasked_keys(const Work *work, int64_t query, int64_t end) {
    if (!work->kernel->find_visible)
        return (Range){0, end};
    CpuStrip strip = {.first_row = query, .end_row = query + 1, .end_key = end};
    call(work, work->kernel->find_visible, &strip);
    return (Range){strip.first_key, strip.end_key};
}

static Range in_whole_panels(const Work *work, Range keys) {
    int64_t width = work->kernel->panel_width;
    return (Range){keys.first / width * width, MIN(ROUND_UP(keys.end, width), work->job->keys)};
}

static Range strip_rows(const Work *work, int64_t strip) {
    int64_t first = strip * work->kernel->tile_rows;
    return (Range){first, MIN(first + work->kernel->tile_rows, length(work->queries))};
}

// As for padding: then its queries have no gradient, and give none to the keys.
static bool has_zero_gradient(const Work *work, Range rows) {
    const CpuHeadMatrix *dy = &work->kernel->matrices[CPU_DY];
    bool is_zero = work->job->strides[CPU_DY].column_stride == 1;
    for (int64_t row = rows.first; row < rows.end && is_zero; row++)
        is_zero = is_zero_line(row_address(work, CPU_DY, work->queries.first + row), dy->columns, dy->element_bytes);
    return is_zero;
}

static Range seen_by_strip(const Work *work, int64_t strip, Range unmasked) {
    const CpuAttentionKernel *kernel = work->kernel;
    Range rows = strip_rows(work, strip), seen = {0};
    if (kernel->differentiate && has_zero_gradient(work, rows))
        return seen;
    for (int64_t query = work->queries.first + rows.first; query < work->queries.first + rows.end; query++) {
        Range allowed = {0, kernel->is_causal ? MIN(query + 1, work->job->keys) : work->job->keys};
        if (kernel->mask_varies_with_query)
            unmasked = unmasked_keys(work, query, in_whole_panels(work, allowed).end);
        Range own = overlap(allowed, unmasked);
        // A very low bias hides a key only beside one that has none.
        seen = hull(seen, length(own) <= 0 && kernel->mask_is_bias ? allowed : own);
    }
    return length(seen) > 0 ? in_whole_panels(work, seen) : (Range){0};
}

static void begin_queries(Work *work, int64_t head, int64_t first) {
    const Job *job = work->job;
    const CpuAttentionKernel *kernel = work->kernel;
    work->head = head;
    work->queries = (Range){first, MIN(first + job->block_queries, job->queries)};
    work->strips = CEIL_DIV(length(work->queries), kernel->tile_rows);
    kernel->locate(job->arguments, job->sizes, head, work->matrices);
    Range all = {0, job->keys}, unmasked = kernel->mask_varies_with_query ? all : unmasked_keys(work, first, all.end);
    for (int64_t strip = 0; strip < work->strips; strip++) // every score's gradient is stored, hidden or not
        work->seen[strip] = kernel->has_score_gradient ? all : seen_by_strip(work, strip, unmasked);
    clear(work->sums, length(work->queries) * kernel->sum_stride);
}

// False if no query sees any of the block's keys.
static bool begin_keys(Work *work, int64_t first) {
    Range block = {first, first + work->job->block_keys};
    work->keys = (Range){0};
    for (int64_t strip = 0; strip < work->strips; strip++)
        work->keys = hull(work->keys, overlap(block, work->seen[strip]));
    return length(work->keys) > 0;
}

// The block's rows against some of its keys. The scores of `kept_rows` earlier rows lie before theirs.
static CpuStrip strip_of(Work *work, Range rows, Range keys, int64_t kept_rows) {
    int64_t score = kept_rows * ATTENTION_SCORE_STRIDE + keys.first - work->keys.first;
    return (CpuStrip){.first_row = work->queries.first + rows.first,
                      .end_row = work->queries.first + rows.end,
                      .first_key = keys.first,
                      .end_key = keys.end,
                      .scores = work->scores + score,
                      .score_gradients = work->score_gradients + score,
                      .sums = work->sums + rows.first * work->kernel->sum_stride,
                      .states = work->states + rows.first};
}

static void call_for_queries(Work *work, CpuStripFunction *function) {
    call(work, function,
         &(CpuStrip){.first_row = work->queries.first,
                     .end_row = work->queries.end,
                     .sums = work->sums,
                     .states = work->states});
}

// ---- Products ----

// products = the strip's rows of `packed` @ the strip's keys of `columns`
static void multiply_by_columns(const Work *work, const CpuStrip *strip, const PackedRows *packed, const float *columns,
                                float *products) {
    int64_t width = work->kernel->panel_width;
    CpuTile *tile = work->kernel->tiles[strip->end_row - strip->first_row];
    const float *rows = packed->panels + (strip->first_row - work->queries.first) * width;
    for (int64_t key = strip->first_key; key < strip->end_key; key += width, products += width)
        tile(rows, work->job->panel_rows, packed->column_offsets, packed->columns,
             columns + (key - work->keys.first) * packed->columns, products, ATTENTION_SCORE_STRIDE, false, NULL, NULL);
}

// The strip's sums += weights @ its keys of `weighted_rows`
static void add_weighted_rows(const Work *work, const CpuStrip *strip, const float *weights, int64_t columns) {
    int64_t width = work->kernel->panel_width;
    CpuTile *tile = work->kernel->tiles[strip->end_row - strip->first_row];
    const float *panels = work->weighted_rows + (strip->first_key - work->keys.first) * width;
    for (int64_t column = 0; column < columns; column += width)
        tile(weights, work->job->score_rows, work->job->consecutive, strip->end_key - strip->first_key,
             panels + column * length(work->keys), strip->sums + column, work->kernel->sum_stride, true, NULL, NULL);
}

static Range rows_that_see(const Work *work, Range keys) {
    Range rows = {0};
    for (int64_t strip = 0; strip < work->strips; strip++)
        if (length(overlap(keys, work->seen[strip])) > 0)
            rows = hull(rows, strip_rows(work, strip));
    return rows;
}

// sums += weights.T @ packed, for the whole block
static void add_to_keys(const Work *work, const float *weights, const PackedRows *packed, float *sums) {
    const CpuAttentionKernel *kernel = work->kernel;
    for (int64_t key = 0; key < length(work->keys); key += kernel->tile_rows) {
        int64_t count = MIN(kernel->tile_rows, length(work->keys) - key);
        Range rows = rows_that_see(work, (Range){work->keys.first + key, work->keys.first + key + count});
        CpuTile *tile = count == kernel->tile_rows ? kernel->transposed_tile : kernel->tiles[count];
        for (int64_t column = 0; column < packed->columns && length(rows) > 0; column += kernel->panel_width)
            tile(weights + rows.first * ATTENTION_SCORE_STRIDE + key, work->job->consecutive, work->job->score_rows,
                 length(rows), packed->panels + column * packed->rows + rows.first * kernel->panel_width,
                 sums + key * kernel->sum_stride + column, kernel->sum_stride, true, NULL, NULL);
    }
}

// ---- The forward pass ----

static bool reads_in_place(const Job *job) {
    return job->kernel->dots && job->queries <= CPU_MOST_DOT_ROWS;
}

// With a query or two, as in a step of generation, packing the keys would cost more than using them.
static void attend_in_place(Work *work) {
    const CpuAttentionKernel *kernel = work->kernel;
    const CpuHeadMatrix *key = &kernel->matrices[CPU_KEY];
    CpuStrip strip = strip_of(work, strip_rows(work, 0), work->keys, 0);
    for (int64_t row = 0; row < length(work->queries); row++)
        kernel->dots(row_address(work, CPU_QUERY, strip.first_row + row), row_address(work, CPU_KEY, strip.first_key),
                     key->columns, work->job->strides[CPU_KEY].row_stride, length(work->keys),
                     strip.scores + row * ATTENTION_SCORE_STRIDE);
    call(work, kernel->weigh, &strip);
    if (kernel->has_result)
        call(work, kernel->add_values, &strip);
}

static void attend_by_tiles(Work *work) {
    const CpuAttentionKernel *kernel = work->kernel;
    pack(work, CPU_KEY, work->keys, true, work->key_columns);
    if (kernel->has_result)
        pack(work, CPU_VALUE, work->keys, false, work->weighted_rows);
    for (int64_t number = 0; number < work->strips; number++) {
        Range keys = overlap(work->keys, work->seen[number]);
        if (length(keys) <= 0)
            continue;
        CpuStrip strip = strip_of(work, strip_rows(work, number), keys, 0);
        multiply_by_columns(work, &strip, &work->query, work->key_columns, strip.scores);
        call(work, kernel->weigh, &strip);
        if (kernel->has_result)
            add_weighted_rows(work, &strip, strip.scores, kernel->matrices[CPU_VALUE].columns);
    }
}

// A unit is one head's block of queries.
static void run_forward(Work *work, int64_t unit) {
    const Job *job = work->job;
    int64_t blocks = CEIL_DIV(job->queries, job->block_queries);
    begin_queries(work, unit / blocks, unit % blocks * job->block_queries);
    for (int64_t row = 0; row < length(work->queries); row++)
        work->states[row] = (CpuQueryState){.top = -INFINITY};
    if (!reads_in_place(job))
        pack_queries(work, CPU_QUERY, &work->query);
    for (int64_t first = 0; first < job->keys; first += job->block_keys)
        if (begin_keys(work, first))
            (reads_in_place(job) ? attend_in_place : attend_by_tiles)(work);
    call_for_queries(work, job->kernel->store_queries);
}

// ---- The backward pass ----

// A part of one group, and which gradients are wanted of it.
typedef struct {
    int64_t group;
    Range queries, keys;
    bool owns_queries, owns_keys;
} Share;

// add_to_keys reads scores that lie beside those which a strip sees.
static void clear_unseen(const Work *work, Range rows, Range seen, float *scores) {
    Range before = {work->keys.first, length(seen) > 0 ? seen.first : work->keys.end};
    Range after = {length(seen) > 0 ? seen.end : work->keys.end, work->keys.end};
    for (int64_t row = rows.first; row < rows.end && length(seen) < length(work->keys); row++) {
        clear(scores + row * ATTENTION_SCORE_STRIDE, length(before));
        clear(scores + row * ATTENTION_SCORE_STRIDE + after.first - work->keys.first, length(after));
    }
}

static void differentiate_block(Work *work, const Share *share) {
    const CpuAttentionKernel *kernel = work->kernel;
    bool for_queries = share->owns_queries && kernel->has_query_gradient;
    pack(work, CPU_KEY, work->keys, true, work->key_columns);
    pack(work, CPU_VALUE, work->keys, true, work->value_columns);
    if (for_queries)
        pack(work, CPU_KEY, work->keys, false, work->weighted_rows);
    for (int64_t number = 0; number < work->strips; number++) {
        Range rows = strip_rows(work, number), keys = overlap(work->keys, work->seen[number]);
        if (length(keys) > 0) {
            CpuStrip strip = strip_of(work, rows, keys, rows.first);
            multiply_by_columns(work, &strip, &work->query, work->key_columns, strip.scores);
            multiply_by_columns(work, &strip, &work->dy, work->value_columns, strip.score_gradients);
            call(work, kernel->differentiate, &strip);
            if (for_queries)
                add_weighted_rows(work, &strip, strip.score_gradients, work->query.columns);
        }
        clear_unseen(work, rows, keys, work->scores);
        clear_unseen(work, rows, keys, work->score_gradients);
    }
    int64_t held = (work->keys.first - share->keys.first) * kernel->sum_stride;
    if (share->owns_keys && kernel->store_keys)
        add_to_keys(work, work->score_gradients, &work->query, work->key_sums + held);
    if (share->owns_keys && kernel->store_values)
        add_to_keys(work, work->scores, &work->dy, work->value_sums + held);
}

static void differentiate_queries(Work *work, const Share *share) {
    const CpuAttentionKernel *kernel = work->kernel;
    bool is_ready = false;
    for (int64_t first = share->keys.first; first < share->keys.end && kernel->differentiate;
         first += work->job->block_keys) {
        if (!begin_keys(work, first))
            continue;
        if (!is_ready) {
            pack_queries(work, CPU_QUERY, &work->query);
            pack_queries(work, CPU_DY, &work->dy);
            call_for_queries(work, kernel->load_states);
        }
        is_ready = true;
        differentiate_block(work, share);
    }
    if (share->owns_queries && !is_ready)
        call_for_queries(work, kernel->load_states);
    if (share->owns_queries)
        call_for_queries(work, kernel->store_queries);
}

static void differentiate_share(Work *work, const Share *share) {
    const Job *job = work->job;
    CpuStripFunction *stores[] = {job->kernel->store_keys, job->kernel->store_values};
    float *sums[] = {work->key_sums, work->value_sums};
    for (int i = 0; i < 2; i++)
        if (share->owns_keys && stores[i])
            clear(sums[i], length(share->keys) * job->kernel->sum_stride);
    for (int64_t member = 0; member < job->members; member++)
        for (int64_t first = share->queries.first; first < share->queries.end; first += job->block_queries) {
            begin_queries(work, share->group * job->members + member, first);
            differentiate_queries(work, share);
        }
    for (int i = 0; i < 2; i++)
        if (share->owns_keys && stores[i])
            call(work, stores[i],
                 &(CpuStrip){.first_row = share->keys.first, .end_row = share->keys.end, .sums = sums[i]});
}

static Range part_of(int64_t total, int64_t block, int64_t part, int64_t parts) {
    int64_t blocks = CEIL_DIV(total, block);
    return (Range){blocks * part / parts * block, MIN(blocks * (part + 1) / parts * block, total)};
}

// The pool deals each thread a run of units, and lets the others take from its end. So the whole groups, which take
// longest, are spread evenly, each at the head of a run of parts.
static void run_backward(Work *work, int64_t unit) {
    const Job *job = work->job;
    int64_t wholes_before = CEIL_DIV(unit * job->whole_groups, job->units);
    Share share = {wholes_before, {0, job->queries}, {0, job->keys}, .owns_queries = true, .owns_keys = true};
    if (CEIL_DIV((unit + 1) * job->whole_groups, job->units) == wholes_before) {
        int64_t parts = job->query_parts + job->key_parts, part = (unit - wholes_before) % parts;
        share.group = job->whole_groups + (unit - wholes_before) / parts;
        share.owns_keys = part < job->key_parts;
        share.owns_queries = !share.owns_keys;
        if (share.owns_keys)
            share.keys = part_of(job->keys, job->block_keys, part, job->key_parts);
        else // of causal ones, the busiest first
            share.queries = part_of(job->queries, job->block_queries, parts - 1 - part, job->query_parts);
    }
    differentiate_share(work, &share);
}

// ---- Sharing out the work ----

static void plan_forward(Job *job, int64_t threads) {
    int64_t heads = job->groups * job->members, largest = job->block_queries;
    while (threads > 1 && largest > FEWEST_QUERIES && heads * CEIL_DIV(job->queries, largest) < 4 * threads)
        largest /= 2;
    job->block_queries = ROUND_UP(CEIL_DIV(job->queries, CEIL_DIV(job->queries, largest)), job->kernel->tile_rows);
    job->units = heads * CEIL_DIV(job->queries, job->block_queries);
}

static void plan_backward(Job *job, int64_t threads) {
    const CpuAttentionKernel *kernel = job->kernel;
    int64_t key_blocks = CEIL_DIV(job->keys, job->block_keys), most_parts = PARTS_PER_THREAD * threads;
    job->block_queries = MIN(job->block_queries, BACKWARD_QUERIES);
    job->query_parts = MIN(CEIL_DIV(job->queries, job->block_queries), most_parts);
    bool has_key_sums = kernel->store_keys || kernel->store_values;
    if (has_key_sums)
        job->key_parts = MAX(MIN(key_blocks, most_parts), CEIL_DIV(key_blocks, kernel->held_keys / job->block_keys));
    int64_t left_over = job->groups % threads;
    bool splits_rest = SPLIT_COST * (double)left_over < (double)threads && job->query_parts + job->key_parts > 2;
    job->whole_groups = splits_rest ? job->groups - left_over : job->groups;
    if (!has_key_sums || job->keys > kernel->held_keys)
        job->whole_groups = 0;
    job->units = job->whole_groups + (job->groups - job->whole_groups) * (job->query_parts + job->key_parts);
}

static void run_task(const void *opaque, int64_t task, void *scratch) {
    const Job *job = opaque;
    Work work;
    begin_work(&work, job, scratch);
    for (int64_t unit = job->units * task / job->tasks; unit < job->units * (task + 1) / job->tasks; unit++)
        (job->kernel->weigh ? run_forward : run_backward)(&work, unit);
}

static void find_strides(const Job *job, const CpuHeadMatrix *matrix, Strides *strides) {
    strides->row_stride = dlc_size(matrix->row_stride, job->sizes);
    strides->column_stride = dlc_size(matrix->column_stride, job->sizes);
    for (int64_t row = 0; row < MIN(MAX(job->queries, job->keys), ATTENTION_BLOCK); row++)
        strides->row_offsets[row] = row * strides->row_stride;
    for (int64_t column = 0; column < matrix->columns; column++)
        strides->column_offsets[column] = column * strides->column_stride;
}

void dlc_cpu_attention(DlcFrame *frame, int64_t launch) {
    void *arguments[CPU_MAX_ARGUMENTS];
    const CpuAttentionKernel *kernel = cpu_begin_launch(frame, launch, arguments);
    const int64_t *sizes = frame->sizes;
    Strides strides[CPU_HEAD_MATRICES];
    Job job = {.kernel = kernel,
               .strides = strides,
               .arguments = arguments,
               .sizes = sizes,
               .groups = dlc_size(kernel->groups, sizes),
               .members = dlc_size(kernel->members, sizes),
               .queries = dlc_size(kernel->queries, sizes),
               .keys = dlc_size(kernel->keys, sizes),
               .block_queries = kernel->small_blocks ? 2 * kernel->tile_rows : ATTENTION_BLOCK,
               .block_keys = kernel->small_blocks ? kernel->panel_width : ATTENTION_BLOCK};
    for (int i = 0; i < CPU_HEAD_MATRICES; i++)
        find_strides(&job, &kernel->matrices[i], &strides[i]);
    for (int64_t i = 0; i < ATTENTION_BLOCK; i++) {
        job.consecutive[i] = i;
        job.score_rows[i] = i * ATTENTION_SCORE_STRIDE;
    }
    for (int64_t i = 0; i < CPU_MOST_TILE_ROWS; i++)
        job.panel_rows[i] = i * kernel->panel_width;

    int64_t scores = job.groups * job.members * (job.queries + FEW_QUERIES_COST) * job.keys;
    int64_t most_tasks = kernel->small_blocks ? INT32_MAX : MAX(1, 2 * scores * kernel->sum_stride / SMALLEST_TASK);
    int64_t threads = MIN(cpu_thread_count(frame->cpu), most_tasks);
    (kernel->weigh ? plan_forward : plan_backward)(&job, threads);
    job.tasks = MIN(MIN(job.units, most_tasks), TASKS_PER_THREAD * threads);
    cpu_run_tasks(frame->cpu, run_task, &job, job.tasks);
    cpu_end_launch(frame, launch);
}
