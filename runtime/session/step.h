// One training step, taken in the way that the session's plan chose.
#pragma once

#include "runtime/session/session.h"

typedef struct {
    void *const *inputs;     // as for session_train
    int64_t rows;            // of all ranks
    const int64_t *declared; // as for a DeviceRun
} StepBatch;

// Starts each run of each of the way's entries.
bool step_submit(Session *session, StepBatch batch, Error *error);
