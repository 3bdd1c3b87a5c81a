// Has a kernel compute several neighbouring points at once, where their windows overlap and so share loads.
//
//   for w < 8, c:  y[w, c] = x[w, c] * k[0, c] + x[w + 1, c] * k[1, c]                                     4 loads for
//   1
//   =>  for w < 4, c:  y[2w, c] = x[2w, c] * k[0, c] + ...;  y[2w + 1, c] = x[2w + 1, c] * k[0, c] + ...    5 loads for
//   2
//
// That serves depthwise convolutions and pooling, which otherwise wait for their loads.
#pragma once

#include "ir/kernel.h"

// NULL if that would save too little. The new kernel lists the neighbours' instructions in turn, and is best emitted in
// that order. `vector_loop` is the one along the lanes.
const Kernel *join_neighbours(Arena *arena, const Kernel *kernel, int vector_loop);
