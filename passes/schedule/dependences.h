// Which launches must run before which, for the passes that move them.
#pragma once

#include "ir/schedule.h"

typedef VEC(int) Numbers;

// Each is by launch. A pair may be listed more than once.
typedef struct {
    Numbers *predecessors, *followers;
    int *waiting_for; // the number of predecessors, for the caller to count down
} LaunchOrder;

typedef enum {
    // A read stays after the writes before it, and a write after all uses before it.
    ORDER_STRICT,
    // With two exceptions. Launches that only fill parts of one temporary may go in any order. And of the launches that
    // may record a fault, only those of the forward pass keep their order, and come before the later ones that check
    // or that write a state.
    ORDER_LOOSE,
} Strictness;

LaunchOrder find_launch_order(const Schedule *schedule, const Launch *launches, int count, Strictness strictness);
