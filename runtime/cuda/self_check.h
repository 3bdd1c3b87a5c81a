// Makes each fast path prove itself, at its real shape, before a launch takes it. One that fails is barred from that
// launch for the rest of the run, and the next path is tried.
#pragma once

#include "runtime/cuda/check/verdicts.h"
#include "runtime/device/device.h"

typedef struct CudaDevice CudaDevice;

typedef struct {
    SelfCheckMode mode;
    Verdicts verdicts;
    uint8_t *barred[DLC_MAX_ENTRIES];        // by launch: a mask of paths
    int64_t *checked_sizes[DLC_MAX_ENTRIES]; // the whole batch's, at the entry's latest check; zeros before the first
    unsigned warned_of_other_ranks;          // a mask of paths
} SelfCheck;

// How large the region of temporaries must be, since trials take place there.
int64_t self_check_bytes(const Device *device, const PlanRequest *request);

// Comes once the device has its memory. Ranks that share steps call it together, and keep the paths that all have.
bool self_check_start(CudaDevice *device, Error *error);
void self_check_close(SelfCheck *check);

// Comes before a run's first launch, when `device->launcher` is set and no temporary is alive. `will_capture` is
// whether the run's sizes are about to get a graph.
bool self_check_run(CudaDevice *device, int entry, bool will_capture);
