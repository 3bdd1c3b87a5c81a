// The CUDA back end, as the driver sees it.
#pragma once

#include "codegen/llvm/tables.h"
#include "passes/pipeline.h"

typedef struct CudaBuild CudaBuild;

// The GPU's own passes. A dlc without the back end has none.
extern const TargetPass gpu_passes[];

// Why this dlc cannot generate GPU code, or NULL if it can.
const char *cuda_why_absent(void);

// Lowers a prepared model for the GPU, and starts compiling its kernels on other threads. `architectures` is a list
// such as "sm_80,sm_90" that each get a cubin beside the PTX, or NULL for the default. Prints the dumps "placement",
// "cuda", "ptx" and "registers". NULL after reporting an error. Otherwise, one of the next two must follow.
CudaBuild *cuda_begin(Model *model, const Target *host, const char *architectures, const PassOptions *options);

// Waits for the compilation, and gives a handle for DlcProgram.cuda, or NULL after reporting an error.
// This adds CPU kernels, for work that is pinned to the host.
const struct DlcCudaProgram *cuda_finish(CudaBuild *build, Tables *tables);

// Ends the compilation early, when no executable is wanted.
void cuda_abandon(CudaBuild *build);
