// Asks cuDNN how it would run one convolution, and runs it that way.
#pragma once

#include "common/abi/cuda_abi.h"
#include "runtime/cuda/libraries/cudnn.h"

// A DlcConvolution at one run's sizes. It has no padding, so it is compared as bytes.
typedef struct {
    int64_t result, type;
    int64_t shapes[DLC_CONVOLUTION_ARRAYS][4];
    int64_t stride[2], padding[2], dilation[2];
} SizedConvolution;

typedef struct {
    Descriptor descriptor;
    int64_t engine, workspace_bytes;
} CudnnPlan;

// Takes the heuristic's first choice among the engines that repeat their bits, keep the precision and need no more
// workspace than this. A choice by time would differ from run to run.
bool cudnn_plan(const Cudnn *cudnn, const SizedConvolution *convolution, bool tf32, int64_t workspace_bytes,
                CudnnPlan *plan, Error *error);

// Queues it. The arrays are in the order of `shapes`.
bool cudnn_run(const Cudnn *cudnn, const CudnnPlan *plan, const CUdeviceptr arrays[DLC_CONVOLUTION_ARRAYS],
               CUdeviceptr workspace, Error *error);
