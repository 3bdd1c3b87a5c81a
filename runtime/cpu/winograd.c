// What the convolution and its weight's gradient share.
#include "runtime/cpu/winograd.h"

enum { PREFETCHED_CHANNELS = 64 };

static const float zeros[WINOGRAD_MOST_CHANNELS];

int64_t offset_of_zeros(const Job *job, int operand, const void *from) {
    return ((intptr_t)zeros - (intptr_t)from) / job->product->kernel->operands[operand].element_bytes;
}

void expand_image(const Job *job, Tile tile, int64_t first_channel, int64_t channels, float *to,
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
    (winograd->for_weight ? winograd_weight_gradient
                          : winograd_convolve)(cpu, &job, product->arguments[winograd->workspace_argument]);
}
