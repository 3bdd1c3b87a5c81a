// The rows, files or boxes of which something is true, so that one note can count them and name the first.
#pragma once

#include "common/base/tensor.h"

typedef struct {
    int64_t count;
    Description first;
} Occurrences;
