// The weight's gradient by Winograd's method. A task sums one part of the tiles for a block of channels and columns, in
// its own scratch. The parts depend on sizes alone, and are added in order at the end.
#include "runtime/cpu/winograd.h"

#include <stdalign.h>
#include <stddef.h>

enum {
    GRADIENT_TILES = 32, // taken at once
    FEWEST_TILES_IN_PART = 96,
};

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

void winograd_weight_gradient(CpuDevice *cpu, Job *job, float *workspace) {
    bool small_blocks = job->product->kernel->small_blocks;
    int64_t channels = job->winograd->channels;
    job->parts = workspace;
    job->block = small_blocks ? 3 : GRADIENT_TILES;
    job->part_count = MIN(winograd_most_parts(channels, job->product->columns),
                          CEIL_DIV(job->tiles, small_blocks ? 7 : FEWEST_TILES_IN_PART));
    cpu_run_tasks(cpu, sum_part, job, job->part_count * CEIL_DIV(channels, BLOCK) * column_blocks(job));
    cpu_run_tasks(cpu, add_parts, job, TAPS);
}
