// Turns each launch that is not on the host into CUDA functions, and a description of how the runtime calls them.
#pragma once

#include "codegen/cuda/kernels/functions.h"

typedef struct {
    DlcCudaLaunchKind kind;
    const void *detail; // holds no handles
    size_t detail_bytes;
} LoweredLaunch;

// How much of a product's operands is staged at once.
int64_t patch_bytes_for(const PassOptions *options);

LoweredLaunch lower_launch(CudaFunctions *functions, const Compilation *compilation, const Schedule *schedule,
                           const Launch *launch);
