// Bounds on a kernel's index arithmetic, which let most divisions be unsigned and 32 bits wide.
#pragma once

#include "ir/kernel.h"

// Either bound may be infinite.
typedef struct {
    double low, high;
} Range;

// By instruction, for any batch.
Range *find_ranges(Arena *arena, const Kernel *kernel);

Range index_range(const Range *ranges, const Index *index);
