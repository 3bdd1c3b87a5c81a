// Turns stored numbers into floats.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// These take a name that common/abi/types.def has.
bool is_real_dtype(const char *dtype);
bool is_whole_dtype(const char *dtype); // and one that tensors may have

// Converts `count` numbers of one of those types.
void convert_to_floats(const char *dtype, const void *stored, int64_t count, float *floats);

bool all_finite(const float *floats, int64_t count);
