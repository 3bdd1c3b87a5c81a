#include "common/weights/storage.h"

#include "common/base/conversions.h"
#include "common/macros.h"

#include <assert.h>
#include <float.h>

enum { LARGEST_CODE = 127, BFLOAT_EXPONENT = 0x7F80, CHECKED_AT_ONCE = 256 };

static uint32_t bits_of(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

// The bits of magnitudes are in the same order as they are, and those of NaN come last.
static float largest_magnitude(const float *floats) {
    int32_t largest = 0;
    for (int i = 0; i < DLC_BLOCK_ELEMENTS; i++)
        largest = MAX(largest, (int32_t)(bits_of(floats[i]) & INT32_MAX));
    return float_from_bits((uint32_t)largest);
}

// It errs by at most a part in 256, so the largest value gets the largest code, and a block's values give it again.
uint16_t finest_scale(const float *floats) {
    return bfloat_from_double(largest_magnitude(floats) / LARGEST_CODE);
}

DlcBlock block_with_scale(const float *floats, uint16_t bits) {
    const float rounder = 0x1.8p23F; // a sum with this has no fraction
    DlcBlock block = {.scale = bits};
    float scale = float_from_bfloat(bits);
    if (!(scale >= FLT_MIN && scale <= FLT_MAX))
        return block;
    for (int i = 0; i < DLC_BLOCK_ELEMENTS; i++)
        block.codes[i] = (int8_t)(floats[i] / scale + rounder - rounder);
    return block;
}

static void widen_block(const DlcBlock *block, float *restrict floats) {
    float scale = float_from_bfloat(block->scale);
    for (int i = 0; i < DLC_BLOCK_ELEMENTS; i++)
        floats[i] = (float)block->codes[i] * scale;
}

bool storage_narrow(DlcStorage storage, const float *floats, int64_t count, void *stored) {
    assert(storage == DLC_STORAGE_BF16 || count % DLC_BLOCK_ELEMENTS == 0);
    uint32_t lost = 0;
    for (int64_t i = 0; storage == DLC_STORAGE_BF16 && i < count; i++) {
        ((uint16_t *)stored)[i] = (uint16_t)(bits_of(floats[i]) >> 16);
        lost |= bits_of(floats[i]) & UINT16_MAX;
    }
    for (int64_t i = 0; storage == DLC_STORAGE_INT8 && i < count; i += DLC_BLOCK_ELEMENTS)
        ((DlcBlock *)stored)[i / DLC_BLOCK_ELEMENTS] = block_with_scale(floats + i, finest_scale(floats + i));
    return !lost;
}

void storage_widen(DlcStorage storage, const void *stored, int64_t count, float *floats) {
    assert(storage == DLC_STORAGE_BF16 || count % DLC_BLOCK_ELEMENTS == 0);
    for (int64_t i = 0; storage == DLC_STORAGE_BF16 && i < count; i++)
        floats[i] = float_from_bfloat(((const uint16_t *)stored)[i]);
    for (int64_t i = 0; storage == DLC_STORAGE_INT8 && i < count; i += DLC_BLOCK_ELEMENTS)
        widen_block((const DlcBlock *)stored + i / DLC_BLOCK_ELEMENTS, floats + i);
}

static inline bool bfloats_are_finite(const uint16_t *values, int64_t count, int64_t stride) {
    int16_t largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = MAX(largest, (int16_t)(values[i * stride] & BFLOAT_EXPONENT));
    return largest != BFLOAT_EXPONENT;
}

// A loop of a constant length becomes vector code.
bool storage_is_finite(DlcStorage storage, const void *stored, int64_t count) {
    const uint16_t *values = stored;
    if (storage == DLC_STORAGE_INT8)
        return bfloats_are_finite(values, count / DLC_BLOCK_ELEMENTS, sizeof(DlcBlock) / sizeof *values);
    for (; count >= CHECKED_AT_ONCE; count -= CHECKED_AT_ONCE, values += CHECKED_AT_ONCE)
        if (!bfloats_are_finite(values, CHECKED_AT_ONCE, 1))
            return false;
    return bfloats_are_finite(values, count, 1);
}
