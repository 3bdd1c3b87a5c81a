// The conversions of common/abi/types.def that are more than a cast.
#pragma once

#include <stdint.h>
#include <string.h>

enum { BFLOAT_NAN = 0x7FFF }; // the one that a GPU's conversion gives

// INT64_MAX becomes 2^63 as a double, which no longer fits.
static inline int64_t int64_from_double(double x) {
    return x >= 0x1p63 ? INT64_MAX : (int64_t)x;
}

static inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// A sign, five bits of exponent biased by 15, and ten of fraction.
static inline float float_from_half(uint32_t half) {
    uint32_t exponent = (half >> 10) & 31, fraction = half & 1023;
    float magnitude = exponent == 0
                          ? (float)fraction * 0x1p-24F
                          : float_from_bits((exponent == 31 ? 255 : exponent + 127 - 15) << 23 | fraction << 13);
    return half >> 15 ? -magnitude : magnitude;
}

static inline float float_from_bfloat(uint32_t upper_bits) {
    return float_from_bits(upper_bits << 16);
}

// Rounds to f32 first, as a kernel's value would be, and then to the nearest, with ties to even. NaN stays NaN.
static inline uint16_t bfloat_from_double(double x) {
    float single = (float)x;
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    if (single != single)
        return BFLOAT_NAN;
    return (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}
