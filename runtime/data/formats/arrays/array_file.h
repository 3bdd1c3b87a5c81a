// A whole NPY file as one tensor, such as a table of word vectors.
#pragma once

#include "common/abi/abi.h"
#include "common/base/error.h"

// Takes some of the tensor's values. They come in row-major order.
typedef bool ValueSink(void *context, int64_t first_element, const float *values, int64_t count, Error *error);

// Reads a file of any numeric type and order, perhaps gzipped, that has exactly the tensor's shape, a part at a time.
bool array_file_read_f32(const char *path, const DlcTensor *tensor, ValueSink *sink, void *context, Error *error);
