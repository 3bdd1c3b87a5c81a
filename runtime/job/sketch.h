// A few numbers that stand for a large array, from which the distance between two arrays can be told without keeping
// either. Each element goes, with a sign that its position decides, into one of a few sums.
#pragma once

#include "common/abi/abi.h"

#include <stdbool.h>

enum { SKETCH_SUMS = 16 };

// A zeroed one is empty.
typedef struct {
    double sums[SKETCH_SUMS];
    double squares;      // of the finite elements
    uint64_t not_finite; // a hash of the others, and of their positions
    uint64_t count;
} Sketch;

void sketch_add(Sketch *sketch, DlcType type, const void *values, int64_t count);

// The larger of the two arrays' lengths, as vectors.
double sketch_norm(const Sketch *a, const Sketch *b);

// About the length of their difference. Infinite unless they have NaN and infinities alike.
double sketch_distance(const Sketch *a, const Sketch *b);
