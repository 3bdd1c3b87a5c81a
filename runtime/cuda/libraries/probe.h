// Finds out whether this machine has a GPU to use, and if not, why not and what would cure it.
#pragma once

#include "runtime/cuda/libraries/libraries.h"

typedef enum {
    PROBE_READY,     // the driver is loaded, and there is a device
    PROBE_NO_DRIVER, // the machine has neither a GPU nor a driver
    PROBE_NO_DEVICE, // it has only the driver
    PROBE_HIDDEN,    // the user has hidden the GPUs
    PROBE_UNUSABLE,  // it has one that cannot be used
} Probe;

// Leaves a message unless it gives PROBE_READY.
Probe probe_machine(CudaLibraries *cuda, int *device_count, Error *error);

// Why there is no GPU, in a few words; or NULL if there is one, usable or not.
const char *probe_why_no_gpu(Probe probe);
