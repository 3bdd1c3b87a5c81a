// The part of the CPU's ABI for contractions that are 3 x 3 convolutions: see runtime/cpu/winograd.h.
#pragma once

#include "common/abi/cpu_abi.h"

enum {
    WINOGRAD_TAPS = 3,
    WINOGRAD_TILE = 4,
    WINOGRAD_SIDE = WINOGRAD_TILE + WINOGRAD_TAPS - 1,
    WINOGRAD_POINTS = WINOGRAD_SIDE * WINOGRAD_SIDE,
    WINOGRAD_MOST_CHANNELS = 2048,
    WINOGRAD_BLOCK = 64,      // the most columns that a thread takes at once; for the gradient, channels too
    WINOGRAD_MOST_TILES = 48, // likewise
    WINOGRAD_FEW_TILES = 16,  // the most that any processor takes straight from the taps
    WINOGRAD_TASKS = 16,      // that the gradient aims for
};

// Maps a square grid of arrays, at from + from_offsets[i], to another. Rounds `count` up to whole vectors.
// Prefetches the arrays that lie `ahead` elements further on, unless it collapses.
typedef void CpuTransform(const void *from, const int64_t *from_offsets, float *to, const int64_t *to_offsets,
                          int64_t count, int64_t ahead);

// Multiplies `tiles_at_once` tiles by one vector of columns, whose `taps` lie as [channels, 3, 3, lanes]. It expands
// those in registers, and so gives the same bits as their points would. For each point p, tile t and lane j:
//   sums[sum_offsets[p] + t * sum_stride + j] (+)= the sum over c of image[image_offsets[p] + t * stride + c] * point
// It asks memory for the taps that follow its own.
typedef void CpuTapsTile(const float *image, const int64_t *image_offsets, const float *taps, int64_t channels,
                         float *sums, const int64_t *sum_offsets, int64_t sum_stride, int64_t accumulate);

// For a convolution that may have so few tiles that it would wait for the weights' points, which are four times as many
// as the taps.
typedef struct {
    int64_t lanes, tiles_at_once, most_tiles;
    CpuPack *pack;        // into panels of one vector
    CpuTransform *expand; // from those
    CpuTapsTile *tile;
} CpuFewTiles;

typedef struct CpuWinograd {
    int64_t height, width, channels;
    int64_t for_weight; // the gradient, rather than the convolution
    int64_t workspace_argument;
    CpuTransform *expand_a, *expand_b, *collapse; // to the points and back
    const CpuFewTiles *few_tiles;                 // or NULL
} CpuWinograd;

// The floats from one tile's channels to the next one's: an odd count of cache lines, to spread over the caches' sets.
static inline int64_t winograd_channel_stride(int64_t channels) {
    return ((channels + 15) / 16 | 1) * 16;
}

// That stride in the image's points, of which the gradient takes a block of channels at a time.
static inline int64_t winograd_image_stride(int64_t channels, int for_weight) {
    return winograd_channel_stride(for_weight && channels > WINOGRAD_BLOCK ? WINOGRAD_BLOCK : channels);
}

// Into how many parts the gradient's sum over tiles may be cut.
static inline int64_t winograd_most_parts(int64_t channels, int64_t outputs) {
    int64_t blocks = ((channels - 1) / WINOGRAD_BLOCK + 1) * ((outputs - 1) / WINOGRAD_BLOCK + 1);
    return (WINOGRAD_TASKS - 1) / blocks + 1;
}

// The weights' points, or the parts of their gradient.
static inline int64_t winograd_workspace_bytes(int64_t channels, int64_t outputs, int for_weight) {
    int64_t matrices =
        for_weight ? winograd_most_parts(channels, outputs) * WINOGRAD_TAPS * WINOGRAD_TAPS : WINOGRAD_POINTS;
    return matrices * (channels + 1) * (outputs + WINOGRAD_BLOCK) * (int64_t)sizeof(float);
}

static inline int64_t winograd_image_tiles(int64_t height, int64_t width) {
    return ((height - 1) / WINOGRAD_TILE + 1) * ((width - 1) / WINOGRAD_TILE + 1);
}

// Where the tiles may be few, the room for kept points is followed by this.
typedef struct {
    _Alignas(DLC_ALIGNMENT) int64_t has_points;
    _Alignas(DLC_ALIGNMENT) float taps[];
} CpuKeptTaps;

static inline int64_t winograd_kept_taps_bytes(int64_t channels, int64_t outputs) {
    int64_t floats = channels * WINOGRAD_TAPS * WINOGRAD_TAPS * (outputs + LINE_FLOATS);
    return DLC_ALIGNMENT + (int64_t)sizeof(CpuKeptTaps) + floats * (int64_t)sizeof(float);
}

// For each thread.
static inline int64_t winograd_scratch_bytes(int64_t channels, int for_weight) {
    int64_t floats =
        (WINOGRAD_MOST_TILES + 2) * (winograd_channel_stride(for_weight ? WINOGRAD_BLOCK : channels) + WINOGRAD_BLOCK);
    if (for_weight)
        floats += (WINOGRAD_BLOCK + CPU_MOST_TILE_ROWS) * (int64_t)WINOGRAD_BLOCK;
    return WINOGRAD_POINTS * floats * (int64_t)sizeof(float);
}
