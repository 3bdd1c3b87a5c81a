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
#pragma once

#include "common/abi/cpu_winograd.h"
#include "runtime/cpu/product.h"

enum {
    TAPS = WINOGRAD_TAPS * WINOGRAD_TAPS,
    TILE = WINOGRAD_TILE,
    SIDE = WINOGRAD_SIDE,
    POINTS = WINOGRAD_POINTS,
    BLOCK = WINOGRAD_BLOCK,
};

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
    float *packed_taps; // or NULL: see CpuFewTiles
    float *parts;       // of the gradient: [part_count, taps * channels, panels * width]
    int64_t part_count;
    int64_t counting[WINOGRAD_MOST_CHANNELS + CPU_ROWS_READ];  // 0, 1, 2, ...
    int64_t tile_offsets[WINOGRAD_MOST_TILES + CPU_ROWS_READ]; // in the image's points
} Job;

typedef struct {
    int64_t pixel;         // the number of its first output
    int64_t rows, columns; // of outputs
} Tile;

// One line more than a matrix needs keeps the points out of one another's cache sets.
static inline Points points_at(float *start, int64_t floats_each) {
    Points points = {.start = start};
    for (int point = 0; point < POINTS; point++)
        points.offsets[point] = point * ((CEIL_DIV(floats_each, LINE_FLOATS) | 1) * LINE_FLOATS);
    return points;
}

static inline float *after(const Points *points) {
    return points->start + POINTS * points->offsets[1];
}

static inline Tile tile_at(const Job *job, int64_t number) {
    int64_t height = job->winograd->height, width = job->winograd->width, band = number / job->across;
    int64_t y = band % job->down * TILE, x = number % job->across * TILE;
    return (Tile){(band / job->down * height + y) * width + x, MIN(TILE, height - y), MIN(TILE, width - x)};
}

static inline int64_t panel_columns(const Job *job, int64_t panel) {
    return MIN(job->width, job->product->columns - panel * job->width);
}

// Row `row` of a panel, in matrices that have `rows` rows in each panel.
static inline float *panel_row(const Job *job, const Points *points, int64_t panel, int64_t rows, int64_t row) {
    return points->start + panel * rows * job->width + row * panel_code(job->product, panel * job->width)->width;
}

// Hands `count` rows, which lie BLOCK apart in `sums`, to the epilogue.
static inline void finish_rows(const Product *product, int64_t first, int64_t count, int64_t column, int64_t columns,
                               const float *sums) {
    product->kernel->epilogue(product->arguments, product->sizes, 0, first, first + count, column, column + columns,
                              sums, BLOCK);
}

// Where a tile that overhangs the image finds zeros, in the operand's elements.
int64_t offset_of_zeros(const Job *job, int operand, const void *from);

void expand_image(const Job *job, Tile tile, int64_t first_channel, int64_t channels, float *to,
                  const int64_t *to_offsets);

void winograd_convolve(CpuDevice *cpu, Job *job, float *workspace);
void winograd_weight_gradient(CpuDevice *cpu, Job *job, float *workspace);
