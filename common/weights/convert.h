// Turns stored numbers into floats.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// F32, F16, BF16 or F64.
bool is_real_dtype(const char *dtype);
// I64, I32, U8 or BOOL.
bool is_whole_dtype(const char *dtype);

// Converts `count` numbers of one of those types.
void convert_to_floats(const char *dtype, const void *stored, int64_t count, float *floats);

bool all_finite(const float *floats, int64_t count);
