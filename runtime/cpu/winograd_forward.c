// The convolution by Winograd's method. Each thread takes blocks of tiles all the way, in its own scratch.
#include "runtime/cpu/winograd.h"

#include <stdalign.h>
#include <stddef.h>

enum {
    CHANNELS_PER_TASK = 16,
    CHANNELS_PER_SHARED_TILE = 4,
    CACHED_CHANNELS = 32, // whose taps stay in the first cache, for all the points and tiles
};

// ---- The weights ----

static void expand_weights(const void *opaque, int64_t task, void *scratch) {
    (void)scratch;
    const Job *job = opaque;
    int64_t channels = job->winograd->channels, taps[TAPS];
    for (int64_t c = task * CHANNELS_PER_TASK; c < MIN(channels, (task + 1) * CHANNELS_PER_TASK); c++) {
        for (int tap = 0; tap < TAPS; tap++)
            list_offsets(job->taps, OPERAND_B, tap * channels + c, 1, &taps[tap]);
        for (int64_t panel = 0; panel < job->panels; panel++)
            job->winograd->expand_b(operand_at(job->product, OPERAND_B, panel * job->width), taps,
                                    panel_row(job, &job->weights, panel, channels, c), job->weights.offsets,
                                    panel_columns(job, panel), 2 * job->product->columns);
    }
}

// Those of the vector that starts at this column.
static float *packed_taps(const Job *job, int64_t column, int64_t channel) {
    return job->packed_taps + (column * job->winograd->channels + channel * job->winograd->few_tiles->lanes) * TAPS;
}

static void pack_taps(const void *opaque, int64_t task, void *scratch) {
    (void)scratch;
    const Job *job = opaque;
    const CpuFewTiles *few = job->winograd->few_tiles;
    int64_t channels = job->winograd->channels, columns = job->product->columns, offsets[CHANNELS_PER_TASK * TAPS];
    int64_t first = task * CHANNELS_PER_TASK, steps = MIN(CHANNELS_PER_TASK, channels - first) * TAPS;
    for (int64_t step = 0; step < steps; step++)
        list_offsets(job->taps, OPERAND_B, step % TAPS * channels + first + step / TAPS, 1, &offsets[step]);
    for (int64_t column = 0; column < columns; column += few->lanes)
        few->pack(operand_at(job->product, OPERAND_B, column), offsets, steps, 1, MIN(few->lanes, columns - column),
                  packed_taps(job, column, first), NULL);
}

static void expand_packed_taps(const void *opaque, int64_t task, void *scratch) {
    (void)scratch;
    const Job *job = opaque;
    const CpuFewTiles *few = job->winograd->few_tiles;
    int64_t channels = job->winograd->channels, taps[TAPS];
    for (int tap = 0; tap < TAPS; tap++)
        taps[tap] = tap * few->lanes;
    for (int64_t column = 0; column < job->product->columns; column += few->lanes)
        for (int64_t c = task * CHANNELS_PER_TASK; c < MIN(channels, (task + 1) * CHANNELS_PER_TASK); c++)
            few->expand(packed_taps(job, column, c), taps,
                        panel_row(job, &job->weights, column / job->width, channels, c) + column % job->width,
                        job->weights.offsets, few->lanes, 0);
}

static bool has_few_tiles(const Job *job) {
    return job->winograd->few_tiles && job->tiles <= job->winograd->few_tiles->most_tiles;
}

// Only the first run has b, and the tiles of later ones may be few or many. So the taps are kept, and the first run
// that needs the points makes them from those.
static void keep_taps(CpuDevice *cpu, Job *job, int64_t tasks) {
    const Product *product = job->product;
    int64_t point_bytes = winograd_workspace_bytes(job->winograd->channels, product->columns, false);
    CpuKeptTaps *kept = (CpuKeptTaps *)((char *)product->kept + ROUND_UP(point_bytes, DLC_ALIGNMENT));
    job->packed_taps = kept->taps;
    if (!product->is_prepared) {
        cpu_run_tasks(cpu, pack_taps, job, tasks);
        kept->has_points = false;
    }
    if (!has_few_tiles(job) && !kept->has_points) {
        cpu_run_tasks(cpu, expand_packed_taps, job, tasks);
        kept->has_points = true;
    }
}

static void prepare_weights(CpuDevice *cpu, Job *job, float *workspace) {
    const Product *product = job->product;
    int64_t channels = job->winograd->channels, tasks = CEIL_DIV(channels, CHANNELS_PER_TASK);
    job->weights = points_at(product->kept ? product->kept : workspace, channels * job->panels * job->width);
    job->packed_taps = workspace;
    if (product->kept && job->winograd->few_tiles)
        keep_taps(cpu, job, tasks);
    else if (!product->is_prepared)
        cpu_run_tasks(cpu, has_few_tiles(job) ? pack_taps : expand_weights, job, tasks);
}

// ---- A block of tiles ----

// Each of these two gives the sums of `count` tiles for one panel.
static void multiply_by_points(const Job *job, const Points *image, int64_t count, int64_t panel, const Points *sums) {
    int64_t channels = job->winograd->channels, tile_rows = job->product->kernel->tile_rows;
    const CpuPanelCode *code = panel_code(job->product, panel * job->width);
    const float *weights = panel_row(job, &job->weights, panel, channels, 0);
    for (int point = 0; point < POINTS; point++)
        for (int64_t i = 0; i < count; i += tile_rows)
            code->tiles[MIN(tile_rows, count - i)](image->start + image->offsets[point], job->tile_offsets + i,
                                                   job->counting, channels, weights + job->weights.offsets[point],
                                                   sums->start + sums->offsets[point] + i * job->width, job->width,
                                                   false, NULL, NULL);
}

static void multiply_by_taps(const Job *job, const Points *image, int64_t count, int64_t panel, const Points *sums) {
    const CpuFewTiles *few = job->winograd->few_tiles;
    int64_t channels = job->winograd->channels, at_once = job->product->kernel->small_blocks ? 3 : CACHED_CHANNELS;
    for (int64_t column = 0; column < panel_columns(job, panel); column += few->lanes)
        for (int64_t c = 0; c < channels; c += at_once)
            for (int64_t i = 0; i < count; i += few->tiles_at_once)
                few->tile(image->start + job->tile_offsets[i] + c, image->offsets,
                          packed_taps(job, panel * job->width + column, c), MIN(at_once, channels - c),
                          sums->start + i * job->width + column, sums->offsets, job->width, c > 0);
}

static void convolve_block(const void *opaque, int64_t task, void *scratch) {
    const Job *job = opaque;
    int64_t part = task % job->panel_parts, first = task / job->panel_parts * job->block,
            count = MIN(job->block, job->tiles - first);
    int64_t channels = job->winograd->channels;
    Points image = points_at(scratch, job->block * job->channel_stride),
           sums = points_at(after(&image), job->block * job->width);
    alignas(DLC_ALIGNMENT) float outputs[TILE * TILE * BLOCK];
    int64_t cells[TILE * TILE];
    for (int64_t i = 0; i < COUNT_OF(cells); i++)
        cells[i] = i * BLOCK;
    Tile tiles[WINOGRAD_MOST_TILES];
    for (int64_t i = 0; i < count; i++)
        expand_image(job, tiles[i] = tile_at(job, first + i), 0, channels, image.start + job->tile_offsets[i],
                     image.offsets);
    int64_t end_panel = job->panels * (part + 1) / job->panel_parts;
    for (int64_t panel = job->panels * part / job->panel_parts; panel < end_panel; panel++) {
        (has_few_tiles(job) ? multiply_by_taps : multiply_by_points)(job, &image, count, panel, &sums);
        for (int64_t i = 0; i < count; i++) {
            job->winograd->collapse(sums.start + i * job->width, sums.offsets, outputs, cells,
                                    panel_columns(job, panel), 0);
            for (int64_t y = 0; y < tiles[i].rows; y++)
                finish_rows(job->product, tiles[i].pixel + y * job->winograd->width, tiles[i].columns,
                            panel * job->width, panel_columns(job, panel), outputs + cells[y * TILE]);
        }
    }
}

void winograd_convolve(CpuDevice *cpu, Job *job, float *workspace) {
    int64_t channels = job->winograd->channels, threads = cpu_thread_count(cpu);
    int64_t unit = has_few_tiles(job) ? job->winograd->few_tiles->tiles_at_once : job->product->kernel->tile_rows;
    prepare_weights(cpu, job, workspace);
    // Small blocks leave the cache to the weights. Weights that cannot fit anyway are better read less often.
    int64_t most = job->weights.offsets[1] > 128L * 128 && !job->product->kernel->small_blocks
                       ? WINOGRAD_MOST_TILES
                       : WINOGRAD_MOST_TILES / 2;
    // With few tiles, threads that shared those out would each read all the weights for next to nothing.
    bool shares_panels = job->tiles < MIN(channels / CHANNELS_PER_SHARED_TILE, most * threads);
    int64_t blocks = ROUND_UP(CEIL_DIV(job->tiles, most), shares_panels ? 1 : threads);
    job->block = ROUND_UP(CEIL_DIV(job->tiles, blocks), unit);
    blocks = CEIL_DIV(job->tiles, job->block);
    job->panel_parts = MIN(CEIL_DIV(threads, blocks), job->panels);
    cpu_run_tasks(cpu, convolve_block, job, blocks * job->panel_parts);
}
