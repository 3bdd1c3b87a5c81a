// A kernel together with what one launch tells of its arguments, and questions about both.
#pragma once

#include "ir/kernel.h"
#include "passes/base/compilation.h"

enum {
    WARP = 32,
    BLOCK_THREADS = 256,
    LANE_COUNT = 4,      // the neighbouring points that one thread may take together
    WIDE_LANE_COUNT = 8, // likewise, where that many narrow elements fill one access
    NO_LOOP = -1,
};

typedef struct {
    bool aligned;        // its address is a multiple of LANE_COUNT elements
    bool widely_aligned; // likewise for WIDE_LANE_COUNT
    bool aliased;        // another argument lies in the same buffer, and one of the two is written
} Pointer;

typedef struct {
    Arena *arena;
    const Kernel *kernel;
    const Pointer *pointers; // by argument
    bool gated;              // it writes a state
    LoopSet ranged;          // the outermost loops, if a launch covers only a range of their points
    int64_t batch;           // the likely one
    bool force_fast_paths;
    bool quick_maths; // the program is in bf16, where a few bits less of a transcendental do no harm
} Call;

// The highest loop of the set, or NO_LOOP.
int innermost(LoopSet loops);

// The points of these loops at the likely batch.
int64_t likely_points(const Call *call, LoopSet loops);

// Which instructions a stage evaluates, by id. What earlier stages reduced or kept is there, but not its operands.
bool *stage_instrs(const Call *call, int stage);

bool is_access(const Instr *instr);
bool is_combining_store(const Instr *instr);

// Whether one step of the loop moves the index by exactly this many elements, forwards or backwards.
bool moves_by(const Index *index, int loop, int64_t elements);

// Whether it is a multiple of `count` at all sizes.
bool poly_is_multiple(Poly poly, int64_t count);

// Whether the argument's address is known to be a multiple of that many elements, which are at most WIDE_LANE_COUNT.
static inline bool argument_is_aligned(const Call *call, int argument, int64_t elements) {
    const Pointer *pointer = &call->pointers[argument];
    return elements > LANE_COUNT ? pointer->widely_aligned : pointer->aligned;
}
