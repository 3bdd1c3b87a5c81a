// Converts between floats and the compact forms of common/abi/storage.h. In blocks, counts are of whole blocks.
#pragma once

#include "common/abi/storage.h"

#include <stdbool.h>

// Blocks round the values, but never those that came out of blocks. False if bf16 would have to.
bool storage_narrow(DlcStorage storage, const float *floats, int64_t count, void *stored);
void storage_widen(DlcStorage storage, const void *stored, int64_t count, float *floats);

// Gives the floats the values that they would have in blocks.
void round_to_blocks(float *floats, int64_t count);

bool storage_is_finite(DlcStorage storage, const void *stored, int64_t count);
