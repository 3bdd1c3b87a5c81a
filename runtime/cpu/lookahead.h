// Tells each tile what to fetch for the packing that comes next.
//
// Tiles keep the arithmetic busy and leave memory idle, and packing does the opposite. A burst of requests between two
// tiles would stall just as the loads do, so each tile makes a few, spread over its steps if it can.
#pragma once

#include "runtime/cpu/blocking.h"

#include <assert.h>

// A tile's request number i is for start + offsets[i]. The offsets count floats.
typedef struct {
    const float *start;
    const int64_t *offsets;
} Fetch;

enum {
    MOST_REQUESTS = MOST_BLOCK_DEPTH / CPU_TILE_RUN,
    MOST_FETCHES =
        CEIL_DIV(PAIRED_STRIP_ROWS, LINE_FLOATS) * 2 * PAIRED_ROUND, // a fetch has a request for each round, or more
};

typedef struct {
    int64_t requests; // in a fetch, which serves one call of the tiles
    // The next rows of a, which are needed first.
    Fetch rows[MOST_FETCHES];
    int64_t fetches_left, row_line_count, row_lines[PAIRED_MOST_ROWS * PAIRED_MOST_DEPTH / LINE_FLOATS + MOST_REQUESTS];
    // The next block of b, which is equally long lines. Each fetch goes along one of them.
    const char *b;
    int64_t element_bytes, lines_done, line_count;
    int64_t line_offsets[MOST_BLOCK_DEPTH], along_line[MOST_REQUESTS];
} Lookahead;

static_assert(MOST_BLOCK_COLUMNS <= MOST_BLOCK_DEPTH, "b's lines may be its columns");

static inline void expect_nothing(Lookahead *ahead, int64_t requests) {
    ahead->requests = MAX(requests, 1);
    ahead->fetches_left = ahead->lines_done = ahead->line_count = 0;
}

// The strip whose first row is at `start`. Each fetch goes down one cache line of it, for a part of the depth.
// `depth_offsets` must last while tiles fetch it.
static inline void expect_strip(Lookahead *ahead, const float *start, int64_t rows, const int64_t *depth_offsets,
                                int64_t depth) {
    ahead->fetches_left = 0;
    for (int64_t row = rows - 1; row >= 0; row -= LINE_FLOATS) // the line before may have come with the last strip
        for (int64_t step = 0; step + ahead->requests <= depth; step += ahead->requests)
            ahead->rows[ahead->fetches_left++] = (Fetch){start + row, depth_offsets + step};
}

// Lists the cache lines of some rows that lie `stride` apart, for expect_rows.
static inline void list_row_lines(Lookahead *ahead, int64_t rows, int64_t stride, const int64_t *depth_offsets,
                                  int64_t depth) {
    int64_t count = 0;
    for (int64_t k = 0; k < depth; k += LINE_FLOATS)
        for (int64_t r = 0; r < rows; r++)
            ahead->row_lines[count++] = r * stride + depth_offsets[k];
    for (; count % ahead->requests; count++)
        ahead->row_lines[count] = ahead->row_lines[0];
    ahead->row_line_count = count;
}

// Such rows, of which the first is at `start`.
static inline void expect_rows(Lookahead *ahead, const float *start) {
    ahead->fetches_left = 0;
    for (int64_t first = ahead->row_line_count - ahead->requests; first >= 0; first -= ahead->requests)
        ahead->rows[ahead->fetches_left++] = (Fetch){start, ahead->row_lines + first};
}

// The first `count` of `line_offsets`, which the caller has listed.
static inline void expect_lines(Lookahead *ahead, const void *b, int64_t element_bytes, int64_t count, int64_t length) {
    float floats_each = (float)(length * element_bytes) / sizeof(float) / (float)ahead->requests;
    for (int64_t request = 0; request < ahead->requests; request++)
        ahead->along_line[request] = (int64_t)((float)request * floats_each);
    ahead->b = b;
    ahead->element_bytes = element_bytes;
    ahead->lines_done = 0;
    ahead->line_count = count;
}

static inline Fetch next_fetch(Lookahead *ahead) {
    static const int64_t same_place[MOST_REQUESTS];
    if (ahead->fetches_left > 0)
        return ahead->rows[--ahead->fetches_left];
    if (ahead->lines_done == ahead->line_count)
        return (Fetch){(const float *)ahead, same_place};
    const char *line = ahead->b + ahead->line_offsets[ahead->lines_done++] * ahead->element_bytes;
    return (Fetch){(const float *)line, ahead->along_line};
}
