#include "runtime/job/sketch.h"

#include <math.h>

#include "common/base/types.h"

static uint64_t scrambled(uint64_t position) {
    uint64_t bits = (position + 1) * UINT64_C(0x9E3779B97F4A7C15);
    return (bits ^ bits >> 32) * UINT64_C(0xD6E8FEB86659FD93);
}

// Odd, so that no bit of a position's hash is lost, and different for NaN and for each infinity.
static uint64_t factor_of_non_finite(double value) {
    if (isnan(value))
        return 1;
    return value > 0 ? 3 : 5;
}

void sketch_add(Sketch *sketch, DlcType type, const void *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        double value = type == DLC_F32 ? ((const float *)values)[i] : dlc_load(type, values, i);
        uint64_t position = sketch->count++, bits = scrambled(position);
        if (isfinite(value)) {
            double sign = 1 - 2 * (double)(bits >> 63);
            sketch->sums[position % SKETCH_SUMS] += sign * value;
            sketch->squares += value * value;
        } else {
            sketch->not_finite += bits * factor_of_non_finite(value);
        }
    }
}

double sketch_norm(const Sketch *a, const Sketch *b) {
    return sqrt(fmax(a->squares, b->squares));
}

double sketch_distance(const Sketch *a, const Sketch *b) {
    if (a->not_finite != b->not_finite || a->count != b->count)
        return INFINITY;
    double squares = 0;
    for (int i = 0; i < SKETCH_SUMS; i++)
        squares += (a->sums[i] - b->sums[i]) * (a->sums[i] - b->sums[i]);
    return sqrt(squares);
}
