// The inner loops of contractions: CpuTile and CpuDots of common/abi/cpu_abi.h. A module has
// each at most once, however many contractions use it. `vectors` is a panel's width, in the target's vectors.
#pragma once

#include "codegen/llvm/operands.h"

typedef struct {
    int rows, vectors;
    int run_stride;      // between the depth offsets within every run, or 0 if each must be looked up
    bool prefetches;     // the rows that come after its own
    bool fetches_wanted; // the addresses that its caller gives
} TileShape;

Value tile_function(CpuModule *module, TileShape shape);

Value dots_function(CpuModule *module, OperandFormat a, OperandFormat b);
