// Converts between floats and the compact forms of common/abi/storage.h. In blocks, counts are of whole blocks.
#pragma once

#include "common/abi/storage.h"

#include <stdbool.h>

// Blocks round the values, with their finest scales. False if bf16 would have to.
bool storage_narrow(DlcStorage storage, const float *floats, int64_t count, void *stored);
void storage_widen(DlcStorage storage, const void *stored, int64_t count, float *floats);

// For one block's floats. The scale, in bf16, must be at least their finest. A value that is not finite makes the whole
// block NaN.
uint16_t finest_scale(const float *floats);
DlcBlock block_with_scale(const float *floats, uint16_t bits);

bool storage_is_finite(DlcStorage storage, const void *stored, int64_t count);
