// Two passes, across and then down, each rounded to bytes. Blending rows is what vector instructions do well, so the
// first pass turns a strip of rows on its side, and both then blend blocks of STRIP pixels that lie together.
#include "runtime/images/codecs/resize.h"

#include "common/macros.h"

#include <math.h>
#include <stdlib.h>

enum { STRIP = 16, BLOCK_BYTES = STRIP * sizeof(Pixel), WEIGHT_BITS = 22 };

typedef union {
    Pixel pixels[STRIP];
    uint8_t bytes[BLOCK_BYTES];
} Block;

// Output pixel i is a blend of counts[i] input pixels from firsts[i] on, by the weights from weights[i * taps] on.
typedef struct {
    int64_t taps;
    int32_t *firsts, *counts, *weights;
} Filter;

struct Resizer {
    ResizeAxis across, down;
    Filter across_filter, down_filter;
    Pixel *strip;   // up to STRIP rows as they came
    Block *columns; // the same, on its side
    // The latest rows after the first pass. Row y is at y % ring_rows and again ring_rows later, so any run is in
    // order.
    Block *ring;
    Block *finished;
    int64_t ring_rows, row_blocks;
    int64_t rows_in, rows_out;
    ResizedRowTaker *take;
    void *context;
};

static double scale_of(ResizeAxis axis) {
    return (double)(axis.end - axis.start) / (double)axis.to;
}

static int64_t count_taps(ResizeAxis axis) {
    return 2 * (int64_t)ceil(MAX(scale_of(axis), 1)) + 1;
}

static double triangle(int64_t pixel, double center, double radius) {
    return MAX(1 - fabs(((double)pixel - center + 0.5) * (1 / radius)), 0);
}

static bool make_filter(Filter *filter, ResizeAxis axis, Error *error) {
    filter->taps = count_taps(axis);
    if (!(filter->firsts = allocate(axis.to * (2 + filter->taps), sizeof(int32_t), error)))
        return false;
    filter->counts = filter->firsts + axis.to;
    filter->weights = filter->counts + axis.to;
    double scale = scale_of(axis), radius = MAX(scale, 1);
    for (int64_t i = 0; i < axis.to; i++) {
        double center = axis.start + ((double)i + 0.5) * scale, total = 0;
        int64_t first = MAX((int64_t)(center - radius + 0.5), 0),
                end = MIN((int64_t)(center + radius + 0.5), axis.from);
        for (int64_t pixel = first; pixel < end; pixel++)
            total += triangle(pixel, center, radius);
        for (int64_t pixel = first; pixel < end; pixel++)
            filter->weights[i * filter->taps + pixel - first] =
                (int32_t)floor(triangle(pixel, center, radius) / total * (1 << WEIGHT_BITS) + 0.5);
        filter->firsts[i] = (int32_t)first;
        filter->counts[i] = (int32_t)(end - first);
    }
    return true;
}

// Blends the filter's blocks for output `i`. They lie `stride` apart, from `first` on.
#if defined(__x86_64__)
__attribute__((target_clones("avx2", "default")))
#endif
static void
blend(const Filter *filter, int64_t i, const Block *first, int64_t stride, Block *restrict blended) {
    const int32_t *weights = filter->weights + i * filter->taps;
    int32_t sums[BLOCK_BYTES];
    for (int byte = 0; byte < BLOCK_BYTES; byte++)
        sums[byte] = (1 << (WEIGHT_BITS - 1)) + first->bytes[byte] * weights[0];
    for (int64_t tap = 1; tap < filter->counts[i]; tap++)
        for (int byte = 0; byte < BLOCK_BYTES; byte++)
            sums[byte] += first[tap * stride].bytes[byte] * weights[tap];
    for (int byte = 0; byte < BLOCK_BYTES; byte++)
        blended->bytes[byte] = MIN(sums[byte] >> WEIGHT_BITS, UINT8_MAX);
}

static int64_t count_ring_rows(ResizeAxis down) {
    return ROUND_UP(count_taps(down), STRIP) + STRIP;
}

int64_t resizer_bytes(ResizeAxis across, ResizeAxis down) {
    int64_t blocks = 2 * across.from + (2 * count_ring_rows(down) + 1) * CEIL_DIV(across.to, STRIP);
    int64_t numbers = across.to * (2 + count_taps(across)) + down.to * (2 + count_taps(down));
    return blocks * BLOCK_BYTES + numbers * (int64_t)sizeof(int32_t);
}

Resizer *resizer_new(ResizeAxis across, ResizeAxis down, ResizedRowTaker *take, void *context, Error *error) {
    Resizer *resizer = allocate(1, sizeof *resizer, error);
    if (!resizer)
        return NULL;
    *resizer = (Resizer){across,
                         down,
                         .ring_rows = count_ring_rows(down),
                         .row_blocks = CEIL_DIV(across.to, STRIP),
                         .take = take,
                         .context = context};
    if (make_filter(&resizer->across_filter, across, error) && make_filter(&resizer->down_filter, down, error) &&
        (resizer->strip = allocate(across.from, BLOCK_BYTES, error)) &&
        (resizer->columns = allocate(across.from, BLOCK_BYTES, error)) &&
        (resizer->ring = allocate(2 * resizer->ring_rows * resizer->row_blocks, BLOCK_BYTES, error)) &&
        (resizer->finished = allocate(resizer->row_blocks, BLOCK_BYTES, error)))
        return resizer;
    resizer_free(resizer);
    return NULL;
}

void resizer_free(Resizer *resizer) {
    if (!resizer)
        return;
    free(resizer->across_filter.firsts);
    free(resizer->down_filter.firsts);
    free(resizer->strip);
    free(resizer->columns);
    free(resizer->ring);
    free(resizer->finished);
    free(resizer);
}

static void resize_strip_across(Resizer *resizer, int64_t first_row) {
    int64_t width = resizer->across.from, row_pixels = resizer->row_blocks * STRIP;
    const Pixel *restrict strip = resizer->strip;
    Block *restrict columns = resizer->columns;
    for (int64_t x = 0; x < width; x++)
#pragma GCC unroll 16
        for (int y = 0; y < STRIP; y++)
            columns[x].pixels[y] = strip[y * width + x];
    Block *rows = resizer->ring + first_row % resizer->ring_rows * resizer->row_blocks;
    for (int64_t x = 0; x < resizer->across.to; x++) {
        Block column;
        blend(&resizer->across_filter, x, columns + resizer->across_filter.firsts[x], 1, &column);
#pragma GCC unroll 16
        for (int y = 0; y < STRIP; y++)
            ((Pixel *)rows)[y * row_pixels + x] = column.pixels[y];
    }
    for (int64_t i = 0; i < STRIP * resizer->row_blocks; i++)
        rows[resizer->ring_rows * resizer->row_blocks + i] = rows[i];
}

static void finish_ready_rows(Resizer *resizer) {
    const Filter *filter = &resizer->down_filter;
    for (int64_t y; (y = resizer->rows_out) < resizer->down.to; resizer->rows_out++) {
        if (filter->firsts[y] + filter->counts[y] > resizer->rows_in)
            return;
        const Block *first = resizer->ring + filter->firsts[y] % resizer->ring_rows * resizer->row_blocks;
        for (int64_t i = 0; i < resizer->row_blocks; i++)
            blend(filter, y, first + i, resizer->row_blocks, &resizer->finished[i]);
        resizer->take(resizer->context, y, (const Pixel *)resizer->finished);
    }
}

Pixel *resizer_next_row(Resizer *resizer) {
    return resizer->strip + resizer->rows_in % STRIP * resizer->across.from;
}

void resizer_end_row(Resizer *resizer) {
    int64_t y = resizer->rows_in++;
    if (resizer->rows_in % STRIP != 0 && resizer->rows_in < resizer->down.from)
        return;
    resize_strip_across(resizer, y - y % STRIP);
    finish_ready_rows(resizer);
}
