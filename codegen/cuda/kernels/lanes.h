// Lanes are a few neighbouring points of one loop that a thread takes together. This finds how a kernel's values
// differ among them, and so which accesses can move all of them at once.
#pragma once

#include "codegen/cuda/kernels/call.h"

typedef enum {
    SPREAD_UNIFORM,     // the same in every lane
    SPREAD_CONSECUTIVE, // a multiple of their count, plus the lane
    SPREAD_VARYING,
} Spread;

typedef struct {
    const Call *call;
    int loop;        // or NO_LOOP
    int count;       // LANE_COUNT or WIDE_LANE_COUNT
    Spread *spreads; // by instruction
} Lanes;

// The loop's extent must be a multiple of `count`.
Lanes find_lanes(const Call *call, int loop, int count);

Spread index_spread(const Lanes *lanes, const Index *index);

// Whether one aligned access serves all the lanes.
bool is_packed(const Lanes *lanes, const Instr *access);

// Whether what a REDUCE, a KEEP or a SCAN holds has an element for each lane.
bool held_by_lane(const Lanes *lanes, const Instr *instr);
