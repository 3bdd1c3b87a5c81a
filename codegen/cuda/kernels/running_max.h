// A softmax reads its row once for the maximum, and again for the sum of exp(x - maximum). On a long row, one pass does
// for both: each thread keeps its sum relative to its own maximum so far, and rescales it when that grows.
#pragma once

#include "ir/kernel.h"

typedef struct {
    const Instr *maximum, *sum; // both NULL if the stages are not of that form
} RunningMax;

// Whether this stage finds a maximum, and all that the next one does is such a sum.
RunningMax find_running_max(const Kernel *kernel, int stage);
