// The inner loops of contractions: CpuTile and CpuDots of common/abi/cpu_abi.h. A module has
// each at most once, however many contractions use it. `vectors` is a panel's width, in the target's vectors.
#pragma once

#include "codegen/llvm/operands.h"

typedef struct {
    int rows, vectors;
    int run_stride;   // between the depth offsets within every run, or 0 if each must be looked up
    bool prefetches;  // the rows that come after its own
    int wanted_lines; // that it fetches, from each address that its caller gives
} TileShape;

// The cache lines that a tile should fetch in so many steps, for three tiles to bring the next block of a held panel.
int lines_to_stream(const CpuModule *module, int vectors, int steps);

// Asks for so many cache lines, from wanted + offsets[number] on.
void make_request(Emitter *e, Value wanted, Value offsets, Value number, int lines);

Value tile_function(CpuModule *module, TileShape shape);

Value dots_function(CpuModule *module, OperandFormat a, OperandFormat b);
