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

// The scale errs by at most a part in 256, so the largest value always gets the largest code, and the block's own
// values give the same block again. A value that is not finite makes its whole block NaN.
static DlcBlock make_block(const float *floats) {
    const float rounder = 0x1.8p23F; // a sum with this has no fraction
    DlcBlock block = {.scale = bfloat_from_double(largest_magnitude(floats) / LARGEST_CODE)};
    float scale = float_from_bfloat(block.scale);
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
        ((DlcBlock *)stored)[i / DLC_BLOCK_ELEMENTS] = make_block(floats + i);
    return !lost;
}

void storage_widen(DlcStorage storage, const void *stored, int64_t count, float *floats) {
    assert(storage == DLC_STORAGE_BF16 || count % DLC_BLOCK_ELEMENTS == 0);
    for (int64_t i = 0; storage == DLC_STORAGE_BF16 && i < count; i++)
        floats[i] = float_from_bfloat(((const uint16_t *)stored)[i]);
    for (int64_t i = 0; storage == DLC_STORAGE_INT8 && i < count; i += DLC_BLOCK_ELEMENTS)
        widen_block((const DlcBlock *)stored + i / DLC_BLOCK_ELEMENTS, floats + i);
}

void round_to_blocks(float *floats, int64_t count) {
    for (int64_t i = 0; i < count; i += DLC_BLOCK_ELEMENTS) {
        DlcBlock block = make_block(floats + i);
        widen_block(&block, floats + i);
    }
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
