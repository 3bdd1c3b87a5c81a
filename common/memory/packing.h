// Places blocks with lifetimes in one stretch of memory. It needs nothing else of the runtime, so the compiler uses it
// too, to show and to lower what a program will need.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Sizes and sums stop growing here, far beyond any machine's memory.
#define PACKING_TOO_LARGE (INT64_C(1) << 60)

typedef struct {
    int64_t bytes;
    int64_t first, last; // the moments at which it is alive, both included; 0 <= first <= last
    int64_t offset;      // set by pack_blocks
} PackedBlock;

typedef struct {
    int64_t bytes;      // what the blocks take as placed
    int64_t live_bytes; // the largest sum of aligned blocks alive together, which no placement can beat
    int64_t busiest;    // the first moment with that sum
} Packing;

// Gives each block an offset that is a multiple of `alignment`, such that blocks alive together do not overlap.
// The same blocks always get the same offsets. Gives false if it runs out of memory itself.
bool pack_blocks(PackedBlock *blocks, int64_t count, int64_t alignment, Packing *packing);
