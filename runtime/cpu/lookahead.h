// Tells each tile what to fetch for the packing that comes next.
//
// Tiles keep the arithmetic busy and leave memory idle, and packing does the opposite. A burst of requests between two
// tiles would stall just as the loads do, so a tile makes one request with each run of steps.
#pragma once

#include "runtime/cpu/blocking.h"

#include <assert.h>

// In its run number i, a tile asks for start + offsets[i]. The offsets count floats.
typedef struct {
    const float *start;
    const int64_t *offsets;
} Fetch;

enum { MOST_RUNS = MOST_BLOCK_DEPTH / CPU_TILE_RUN };

typedef struct {
    // The next strip of a, which is needed first. Each fetch goes down one cache line of it, for a part of the depth.
    Fetch strip[CPU_TILE_RUN * MOST_STRIP_ROWS / LINE_FLOATS];
    int64_t strip_left;
    // The next block of b, which is equally long lines. Each fetch goes along one of them.
    const char *b;
    int64_t element_bytes, lines_done, line_count;
    int64_t line_offsets[MOST_BLOCK_DEPTH], along_line[MOST_RUNS];
} Lookahead;

static_assert(MOST_BLOCK_COLUMNS <= MOST_BLOCK_DEPTH, "b's lines may be its columns");

// The strip whose first row is at `start`. `depth_offsets` must last while tiles of that depth fetch it.
static inline void expect_strip(Lookahead *ahead, const float *start, int64_t rows, const int64_t *depth_offsets,
                                int64_t depth) {
    ahead->strip_left = 0;
    for (int64_t row = rows - 1; row >= 0; row -= LINE_FLOATS) // the line before may have come with the last strip
        for (int64_t part = 0; part < CPU_TILE_RUN; part++)
            ahead->strip[ahead->strip_left++] = (Fetch){start + row, depth_offsets + part * (depth / CPU_TILE_RUN)};
}

// The first `count` of `line_offsets`, which the caller has listed, for tiles of `depth` steps to fetch.
static inline void expect_lines(Lookahead *ahead, const void *b, int64_t element_bytes, int64_t count, int64_t length,
                                int64_t depth) {
    int64_t runs = depth / CPU_TILE_RUN;
    float floats_each_run = (float)(length * element_bytes) / sizeof(float) / (float)MAX(runs, 1);
    for (int64_t run = 0; run < runs; run++)
        ahead->along_line[run] = (int64_t)((float)run * floats_each_run);
    ahead->b = b;
    ahead->element_bytes = element_bytes;
    ahead->lines_done = 0;
    ahead->line_count = count;
}

static inline Fetch next_fetch(Lookahead *ahead) {
    static const int64_t same_place[MOST_RUNS];
    if (ahead->strip_left > 0)
        return ahead->strip[--ahead->strip_left];
    if (ahead->lines_done == ahead->line_count)
        return (Fetch){(const float *)ahead, same_place};
    const char *line = ahead->b + ahead->line_offsets[ahead->lines_done++] * ahead->element_bytes;
    return (Fetch){(const float *)line, ahead->along_line};
}
