// The memory that a session has on each side, and what a plan takes of it.
#pragma once

#include "runtime/memory/available.h"
#include "runtime/session/session.h"

typedef struct {
    Available sides[SIDE_COUNT];
    bool is_limit; // the session's limit is what binds the main side
} Room;

Room room_for(const Session *session);

// A plan together with the memory that its user adds.
typedef struct {
    int64_t bytes[SIDE_COUNT];
    int64_t bytes_by_use[SIDE_COUNT][USE_COUNT];
} Footprint;

Footprint footprint_of(const MemoryPlan *plan, const Workload *workload);

// The first side that is short of memory, from the main one down, or SIDE_COUNT.
Side short_side(const MemoryPlan *plan, const Workload *workload, const Room *room);
