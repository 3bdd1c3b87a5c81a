// Turns stored numbers into floats.
#pragma once

#include "common/weights/safetensors.h"

// These take a name that common/abi/types.def has.
bool is_real_dtype(const char *dtype);
bool is_whole_dtype(const char *dtype); // and one that tensors may have

// Converts `count` numbers of one of those types.
void convert_to_floats(const char *dtype, const void *stored, int64_t count, float *floats);

// Reads `count` of a tensor's elements, from number `first` on, and converts them.
bool read_floats(const Safetensors *file, const StoredTensor *tensor, int64_t first, int64_t count, float *floats,
                 Error *error);

bool all_finite(const float *floats, int64_t count);
