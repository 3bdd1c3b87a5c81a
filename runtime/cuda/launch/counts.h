// What launches give a GPU to do. Each kind of launch counts its own.
#pragma once

#include "common/abi/cuda_abi.h"
#include "runtime/device/device.h"

typedef struct {
    int64_t launches;          // kernels and library calls
    int64_t bytes_moved;       // each operand once a launch: the least that its memory must carry
    int64_t flops;             // of contractions
    int64_t tensor_core_flops; // the part of those that tensor cores can take
} GpuCounts;

// What one launch is counted at.
typedef struct {
    const DlcCudaProgram *program;
    bool tf32;
    unsigned fast_paths; // that the device has
    const DlcLaunch *launch;
    const int64_t *sizes;
} CountedLaunch;
