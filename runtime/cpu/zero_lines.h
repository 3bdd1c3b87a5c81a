// Finds the rows of a product, or the steps of its depth, that add nothing because an operand's whole line is zero.
//
// The gradient of padding is such a line, as is that of an ignored label, or of any token but the one that a classifier
// reads. passes/shaping/dead_rows.c makes their activations zero too. Looking at a line that is not zero costs one
// load.
#pragma once

#include "runtime/cpu/product.h"

enum { MOST_LINES = 64 * 1024, MOST_LISTED = 1024 };

// The points of a nest that are left. There is at least one.
typedef struct {
    int64_t count;
    uint64_t bits[MOST_LINES / 64];
} LiveLines;

// Whether all its floats, of 2 or 4 bytes each, are 0 or -0.
bool is_zero_line(const char *line, int64_t length, int64_t element_bytes);

// Each gives false if it is not worth looking, or if no line is zero.
bool find_live_rows(CpuDevice *cpu, const Product *product, LiveLines *live);
bool find_live_depth(CpuDevice *cpu, const Product *product, LiveLines *live);

// The places in the nest of `count` live points, from the one that has `first` before it.
void list_live_points(const LiveLines *live, int64_t first, int64_t count, int32_t *points);
// As list_offsets, for up to MOST_LISTED such points. Where `live` is NULL, all are.
void list_live_offsets(const Nest *nest, const LiveLines *live, int array, int64_t first, int64_t count,
                       int64_t *offsets);

// How many of the points follow the first without a gap, with it.
static inline int64_t run_length(const int32_t *points, int64_t count) {
    int64_t length = 1;
    while (length < count && points[length] == points[0] + length)
        length++;
    return length;
}
