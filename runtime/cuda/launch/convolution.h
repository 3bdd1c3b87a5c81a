// Convolutions and their gradients: through cuDNN, or else as products of patches.
#pragma once

#include "runtime/cuda/launch/counts.h"
#include "runtime/cuda/launch/twin.h"

// Gives the GPU its path through cuDNN, if the program has a convolution. It is no error if cuDNN cannot be used.
bool convolutions_open(Gpu *gpu, Error *error);
void convolutions_close(Gpu *gpu);

// Whether cuDNN is wanted, but cannot be used. The second then says why, and what that costs.
bool gpu_lacks_cudnn(const Gpu *gpu);
void warn_without_cudnn(const Gpu *gpu);

extern const Twin convolution_twin;

bool launch_convolution(const Launcher *launcher, const DlcLaunch *launch, const DlcConvolution *convolution);
GpuCounts count_convolution(const CountedLaunch *counted, const DlcConvolution *convolution);
// The most that any of the GPU's paths takes with this many rows.
int64_t convolution_workspace_bytes(const Gpu *gpu, const DlcProgram *program, const DlcConvolution *convolution,
                                    int64_t rows);
