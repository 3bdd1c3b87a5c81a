// Runs one launch on made-up operands, on a fast path and on the plain one, and compares what they write.
#pragma once

#include "runtime/cuda/launch/twin.h"

// Memory on the GPU that holds nothing of value.
typedef struct {
    CUdeviceptr start;
    int64_t bytes;
} Region;

// What a trial needs for a launch whose buffer number i takes `buffer_bytes(context, i)`.
typedef int64_t BufferBytes(const void *context, int64_t buffer);
int64_t trial_bytes(const DlcLaunch *launch, BufferBytes *buffer_bytes, const void *context);

typedef enum {
    TRIAL_PASSED,
    TRIAL_FAILED,    // the launcher's error says how
    TRIAL_CRASHED,   // the fast path has left the context unusable
    TRIAL_ABANDONED, // something else has failed
} TrialOutcome;

// Tries `launcher->path`. It writes only `room` and the workspace, and waits for the GPU.
TrialOutcome run_trial(const Launcher *launcher, int64_t number, Region room, Region workspace);
