// One training step, taken in a way that the session's plan chose.
#pragma once

#include "runtime/session/grouper.h"

// This rank's rows are given either as `inputs`, or as groups that a packer lays out one after another.
typedef struct {
    int64_t rows;        // of all ranks
    SizeValues sizes;    // likewise
    void *const *inputs; // as for session_train
    Packer *packer;
    Groups groups;
} StepBatch;

// As session_train. Groups need a plan that has a way for them.
bool step_take(Session *session, StepBatch batch, Error *error);

// Leaves the groups' sums in the accumulators, and waits for that. It updates nothing, and needs no other rank.
bool step_rehearse(Session *session, StepBatch batch, Error *error);
