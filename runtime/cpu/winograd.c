// Computes 3 x 3 convolutions with a quarter of the multiplications, by Winograd's F(4 x 4, 3 x 3).
//
// A 4 x 4 tile of the output needs a 6 x 6 tile of the input. Fixed linear maps carry that tile and the taps to 36
// points, where the convolution is a plain product, so the sum over channels is 36 small matrix products:
//
//   y  = collapse(sum over channels of expand(x) * expand(w))
//   dw = collapse(sum over tiles of expand(x) * expand(dy))
//
// The points are 2.25 times the size of the image, so tiles go through a few at a time, and stay in the caches.
// Rounding error is a few times a direct sum's, and a value that is not finite spoils its whole tile.
#include "common/macros.h"
#include "runtime/cpu/product.h"

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    TAPS = WINOGRAD_TAPS * WINOGRAD_TAPS,
    TILE = WINOGRAD_TILE,
    SIDE = WINOGRAD_SIDE,
    POINTS = WINOGRAD_POINTS,
    BLOCK = WINOGRAD_BLOCK,
    CHANNELS_PER_TASK = 16,
    CHANNELS_PER_SHARED_TILE = 4,
    GRADIENT_TILES = 32, // taken at once
    FEWEST_TILES_IN_PART = 96,
    PREFETCHED_CHANNELS = 64,
};

// What a tile reads where it overhangs the image.
static const float zeros[WINOGRAD_MOST_CHANNELS];

// Where the points' matrices lie.
typedef struct {
    float *start;
    int64_t offsets[POINTS];
} Points;

typedef struct {
    const Product *product;
    const CpuWinograd *winograd;
    const Nest *pixels, *taps;
    int64_t across, down, tiles;
    int64_t width, panels;  // of b's columns
    int64_t patch[POINTS];  // a whole tile's offsets in the image
    int64_t channel_stride; // in the image's points
    int64_t block;          // the tiles taken at once
    int64_t panel_parts;    // among which tasks share the panels of one block
    int64_t tiles_ahead;    // to prefetch
    Points weights;
    float *parts; // of the gradient: [part_count, taps * channels, panels * width]
    int64_t part_count;
    int64_t counting[WINOGRAD_MOST_CHANNELS + CPU_ROWS_READ];  // 0, 1, 2, ...
    int64_t tile_offsets[WINOGRAD_MOST_TILES + CPU_ROWS_READ]; // in the image's points
} Job;

typedef struct {
    int64_t pixel;         // the number of its first output
    int64_t rows, columns; // of outputs
} Tile;

// One line more than a matrix needs keeps the points out of one another's cache sets.
static Points points_at(float *start, int64_t floats_each) {
    Points points = {.start = start};
    for (int point = 0; point < POINTS; point++)
        points.offsets[point] = point * ((CEIL_DIV(floats_each, LINE_FLOATS) | 1) * LINE_FLOATS);
    return points;
}

static float *after(const Points *points) {
    return points->start + POINTS * points->offsets[1];
}

static Tile tile_at(const Job *job, int64_t number) {
    int64_t height = job->winograd->height, width = job->winograd->width, band = number / job->across;
    int64_t y = band % job->down * TILE, x = number % job->across * TILE;
    return (Tile){(band / job->down * height + y) * width + x, MIN(TILE, height - y), MIN(TILE, width - x)};
}

static int64_t offset_of_zeros(const Job *job, int operand, const void *from) {
    return ((intptr_t)zeros - (intptr_t)from) / job->product->kernel->operands[operand].element_bytes;
}

static void expand_image(const Job *job, Tile tile, int64_t first_channel, int64_t channels, float *to,
                         const int64_t *to_offsets) {
    int64_t start, clipped[POINTS];
    list_offsets(job->pixels, OPERAND_A, tile.pixel, 1, &start);
    const void *from = operand_at(job->product, OPERAND_A, start + first_channel);
    bool is_whole = tile.rows == TILE && tile.columns == TILE;
    for (int i = 0; i < POINTS && !is_whole; i++)
        clipped[i] = i / SIDE < tile.rows + 2 && i % SIDE < tile.columns + 2 ? job->patch[i]
                                                                             : offset_of_zeros(job, OPERAND_A, from);
    job->winograd->expand_a(from, is_whole ? job->patch : clipped, to, to_offsets, channels,
                            job->patch[TILE] * job->tiles_ahead);
}

static int64_t panel_columns(const Job *job, int64_t panel) {
    return MIN(job->width, job->product->columns - panel * job->width);
}

// Row `row` of a panel, in matrices that have `rows` rows in each panel.
static float *panel_row(const Job *job, const Points *points, int64_t panel, int64_t rows, int64_t row) {
    return points->start + panel * rows * job->width + row * panel_code(job->product, panel * job->width)->width;
}

// Hands `count` rows, which lie BLOCK apart in `sums`, to the epilogue.
static void finish_rows(const Product *product, int64_t first, int64_t count, int64_t column, int64_t columns,
                        const float *sums) {
    product->kernel->epilogue(product->arguments, product->sizes, 0, first, first + count, column, column + columns,
                              sums, BLOCK);
}

// ---- The convolution. Each thread takes blocks of tiles all the way, in its own scratch. ----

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

static void convolve_block(const void *opaque, int64_t task, void *scratch) {
    const Job *job = opaque;
    int64_t part = task % job->panel_parts, first = task / job->panel_parts * job->block,
            count = MIN(job->block, job->tiles - first);
    int64_t channels = job->winograd->channels, tile_rows = job->product->kernel->tile_rows;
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
        const CpuPanelCode *code = panel_code(job->product, panel * job->width);
        const float *weights = panel_row(job, &job->weights, panel, channels, 0);
        for (int point = 0; point < POINTS; point++)
            for (int64_t i = 0; i < count; i += tile_rows)
                code->tiles[MIN(tile_rows, count - i)](image.start + image.offsets[point], job->tile_offsets + i,
                                                       job->counting, channels, weights + job->weights.offsets[point],
                                                       sums.start + sums.offsets[point] + i * job->width, job->width,
                                                       false, NULL, NULL);
        for (int64_t i = 0; i < count; i++) {
            job->winograd->collapse(sums.start + i * job->width, sums.offsets, outputs, cells,
                                    panel_columns(job, panel), 0);
            for (int64_t y = 0; y < tiles[i].rows; y++)
                finish_rows(job->product, tiles[i].pixel + y * job->winograd->width, tiles[i].columns,
                            panel * job->width, panel_columns(job, panel), outputs + cells[y * TILE]);
        }
    }
}

static void convolve(CpuDevice *cpu, Job *job, float *workspace) {
    int64_t channels = job->winograd->channels, threads = cpu_thread_count(cpu), unit = job->product->kernel->tile_rows;
    job->weights = points_at(job->product->kept ? job->product->kept : workspace, channels * job->panels * job->width);
    if (!job->product->is_prepared)
        cpu_run_tasks(cpu, expand_weights, job, CEIL_DIV(channels, CHANNELS_PER_TASK));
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

// ---- The weight's gradient. A task sums one part of the tiles for a block of channels and columns, in its own
// scratch. The parts depend on sizes alone, and are added in order at the end. ----

typedef struct {
    int64_t first_channel, channels, first_panel, panels;
    int64_t rows; // of each panel of the sums
    Points image, outputs, sums;
} Share;

static int64_t panels_in_block(const Job *job) {
    return BLOCK / job->width;
}

static int64_t column_blocks(const Job *job) {
    return CEIL_DIV(job->panels, panels_in_block(job));
}

// A row of one part of the gradient, from one panel on.
static float *part_row(const Job *job, int64_t part, int64_t row, int64_t panel) {
    return job->parts + ((part * job->taps->points + row) * job->panels + panel) * job->width;
}

// Row `row` of the share's panel number `i`, in matrices that have `rows` rows in each panel.
static float *share_row(const Job *job, const Share *share, const Points *points, int64_t i, int64_t rows,
                        int64_t row) {
    return panel_row(job, points, share->first_panel + i, rows, row) - share->first_panel * rows * job->width;
}

static void expand_outputs(const Job *job, const Share *share, Tile tile, int64_t row) {
    int64_t cells[TILE * TILE];
    for (int64_t y = 0; y < tile.rows; y++)
        list_offsets(job->pixels, OPERAND_B, tile.pixel + y * job->winograd->width, tile.columns, &cells[y * TILE]);
    for (int64_t i = 0; i < share->panels; i++) {
        const void *from = operand_at(job->product, OPERAND_B, (share->first_panel + i) * job->width);
        for (int cell = 0; cell < TILE * TILE && (tile.rows < TILE || tile.columns < TILE); cell++)
            if (cell / TILE >= tile.rows || cell % TILE >= tile.columns)
                cells[cell] = offset_of_zeros(job, OPERAND_B, from);
        job->winograd->expand_b(from, cells, share_row(job, share, &share->outputs, i, job->block, row),
                                share->outputs.offsets, panel_columns(job, share->first_panel + i),
                                TILE * job->product->columns * job->tiles_ahead);
    }
}

static void add_tiles(const Job *job, const Share *share, int64_t first, int64_t count, bool accumulate) {
    for (int64_t i = 0; i < count; i++) {
        Tile tile = tile_at(job, first + i);
        expand_image(job, tile, share->first_channel, share->channels, share->image.start + job->tile_offsets[i],
                     share->image.offsets);
        expand_outputs(job, share, tile, i);
    }
    int64_t tile_rows = job->product->kernel->tile_rows;
    for (int point = 0; point < POINTS; point++)
        for (int64_t i = 0; i < share->panels; i++) {
            const CpuPanelCode *code = panel_code(job->product, (share->first_panel + i) * job->width);
            const float *outputs =
                share_row(job, share, &share->outputs, i, job->block, 0) + share->outputs.offsets[point];
            float *sums = share_row(job, share, &share->sums, i, share->rows, 0) + share->sums.offsets[point];
            for (int64_t c = 0; c < share->channels; c += tile_rows)
                code->tiles[MIN(tile_rows, share->channels - c)](
                    share->image.start + share->image.offsets[point], job->counting + c, job->tile_offsets, count,
                    outputs, sums + c * code->width, code->width, accumulate, NULL, NULL);
        }
}

// Collapses the share's sums into its part of the gradient.
static void add_section(const Job *job, const Share *share, int64_t part, bool accumulate) {
    alignas(DLC_ALIGNMENT) float section[TAPS * BLOCK];
    int64_t channels = job->winograd->channels, in_part[TAPS], in_section[TAPS];
    for (int64_t tap = 0; tap < TAPS; tap++) {
        in_part[tap] = tap * channels * job->panels * job->width;
        in_section[tap] = tap * BLOCK;
    }
    for (int64_t c = 0; c < share->channels; c++)
        for (int64_t i = 0; i < share->panels; i++) {
            float *row = part_row(job, part, share->first_channel + c, share->first_panel + i);
            int64_t columns = panel_columns(job, share->first_panel + i);
            job->winograd->collapse(share_row(job, share, &share->sums, i, share->rows, c), share->sums.offsets,
                                    accumulate ? section : row, accumulate ? in_section : in_part, columns, 0);
            for (int tap = 0; tap < TAPS && accumulate; tap++)
                for (int64_t column = 0; column < columns; column++)
                    row[in_part[tap] + column] += section[in_section[tap] + column];
        }
}

static void sum_part(const void *opaque, int64_t task, void *scratch) {
    const Job *job = opaque;
    int64_t all_channels = job->winograd->channels, channel_blocks = CEIL_DIV(all_channels, BLOCK);
    int64_t part = task / column_blocks(job) / channel_blocks;
    Share share = {.first_channel = task / column_blocks(job) % channel_blocks * BLOCK,
                   .first_panel = task % column_blocks(job) * panels_in_block(job)};
    share.channels = MIN(BLOCK, all_channels - share.first_channel);
    share.panels = MIN(panels_in_block(job), job->panels - share.first_panel);
    share.rows = ROUND_UP(share.channels, job->product->kernel->tile_rows);
    share.sums = points_at(scratch, share.rows * share.panels * job->width);
    share.outputs = points_at(after(&share.sums), job->block * share.panels * job->width);
    share.image = points_at(after(&share.outputs), job->block * job->channel_stride);

    int64_t start = job->tiles * part / job->part_count, end = job->tiles * (part + 1) / job->part_count;
    int64_t section = section_blocks(job->product) * job->block;
    for (int64_t from = start; from < end; from += section) {
        for (int64_t first = from; first < MIN(from + section, end); first += job->block)
            add_tiles(job, &share, first, MIN(job->block, end - first), first > from);
        add_section(job, &share, part, from > start);
    }
}

static void add_parts(const void *opaque, int64_t task, void *scratch) {
    (void)scratch;
    const Job *job = opaque;
    for (int64_t row = task * job->winograd->channels; row < (task + 1) * job->winograd->channels; row++) {
        float *total = part_row(job, 0, row, 0);
        for (int64_t part = 1; part < job->part_count; part++) {
            const float *more = part_row(job, part, row, 0);
            for (int64_t column = 0; column < job->product->columns; column++)
                total[column] += more[column];
        }
        finish_rows(job->product, row, 1, 0, job->product->columns, total);
    }
}

static void weight_gradient(CpuDevice *cpu, Job *job, float *workspace) {
    bool small_blocks = job->product->kernel->small_blocks;
    int64_t channels = job->winograd->channels;
    job->parts = workspace;
    job->block = small_blocks ? 3 : GRADIENT_TILES;
    job->part_count = MIN(winograd_most_parts(channels, job->product->columns),
                          CEIL_DIV(job->tiles, small_blocks ? 7 : FEWEST_TILES_IN_PART));
    cpu_run_tasks(cpu, sum_part, job, job->part_count * CEIL_DIV(channels, BLOCK) * column_blocks(job));
    cpu_run_tasks(cpu, add_parts, job, TAPS);
}

void multiply_by_winograd(CpuDevice *cpu, const Product *product) {
    const CpuWinograd *winograd = product->kernel->winograd;
    Job job = {.product = product,
               .winograd = winograd,
               .pixels = winograd->for_weight ? &product->depth : &product->rows,
               .taps = winograd->for_weight ? &product->rows : &product->depth,
               .across = CEIL_DIV(winograd->width, TILE),
               .down = CEIL_DIV(winograd->height, TILE),
               .width = product->kernel->full.width,
               .panels = CEIL_DIV(product->columns, product->kernel->full.width),
               .channel_stride = winograd_image_stride(winograd->channels, (int)winograd->for_weight)};
    job.tiles = job.pixels->points / (winograd->height * winograd->width) * job.down * job.across;
    job.tiles_ahead = CEIL_DIV(PREFETCHED_CHANNELS, winograd->channels);
    int64_t right, below;
    list_offsets(job.taps, OPERAND_A, winograd->channels, 1, &right);
    list_offsets(job.taps, OPERAND_A, WINOGRAD_TAPS * winograd->channels, 1, &below);
    for (int i = 0; i < POINTS; i++)
        job.patch[i] = i / SIDE * below + i % SIDE * right;
    for (int64_t i = 0; i < winograd->channels + CPU_ROWS_READ; i++)
        job.counting[i] = i;
    for (int64_t i = 0; i < COUNT_OF(job.tile_offsets); i++)
        job.tile_offsets[i] = i * job.channel_stride;
    (winograd->for_weight ? weight_gradient : convolve)(cpu, &job, product->arguments[winograd->workspace_argument]);
}
