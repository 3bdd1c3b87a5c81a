// Makes the kernels that copy a matrix product's operands, whose accesses are affine in their loops.
#pragma once

#include "ir/kernel.h"

// The element at offset + the sum of each loop's counter times its stride.
typedef struct {
    int argument;
    Type type;
    Poly offset;
    Dim strides[MAX_LOOPS];
    const Instr *guard; // or NULL. Where it is false, as in a convolution's padding, there is no element.
} Affine;

// Some loops of another kernel, outermost first.
typedef struct {
    int count;
    int loops[MAX_LOOPS];
} LoopOrder;

void order_append(LoopOrder *order, const LoopOrder *more);

// Copies and converts elements over the loops `order` of `source`. The accesses become arguments 0 and 1.
Kernel *affine_copy(Arena *arena, const Kernel *source, const LoopOrder *order, const Affine accesses[2], int written);
