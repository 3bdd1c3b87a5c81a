// Loops, once passes/decompose/scans.c has laid their bodies out among the other nodes, and in the schedule.
//
// A node is in a loop if an operand is, or if it names the loop. So whatever does not change from step to step lies
// outside by itself, even if a later pass made it. Values pass between steps, and out of the loop, only through tapes.
#pragma once

#include "ir/schedule.h"

struct Repeat {
    const Repeat *outer; // or NULL
    int depth;           // 0 without an outer one
    Dim counter;         // goes from 0 to steps - 1, or with `reverse` the other way
    Dim steps;
    bool reverse;
    bool takes_blocks; // its steps are few and large, and save memory: see passes/logits/passes.h
};

// The loop that the node is in. Its operands know theirs.
const Repeat *repeat_of(const Node *node);

// A loop's launches.
typedef struct {
    const Repeat *repeat;
    int first, end;
} RepeatRange;

typedef VEC(RepeatRange) RepeatRanges;

// In the order in which they begin, so each comes before those inside it.
RepeatRanges schedule_find_repeats(const Schedule *schedule);

// How often the launch runs at this batch size, with every other size at its most.
double launch_repeats(const Launch *launch, int64_t batch);

// For a pass that moves launches: makes each loop one launch that has all its bindings, and undoes that.
void schedule_fold_repeats(Schedule *schedule);
void schedule_unfold_repeats(Schedule *schedule);
