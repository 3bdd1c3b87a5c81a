// One GPU with a program's code loaded on it: its context, its streams and its libraries' handles.
#pragma once

#include "common/abi/cuda_abi.h"
#include "runtime/cuda/libraries/libraries.h"
#include "runtime/device/device.h"

typedef struct {
    CudaLibraries cuda;
    const DlcCudaProgram *program;
    CUdevice device;
    int architecture; // 86 for compute capability 8.6
    char name[96];
    int driver_version;
    bool uses_tf32;
    // The paths that are present and not switched off, as a mask; and the version of each one's library or code.
    unsigned fast_paths, switched_off;
    int64_t path_versions[FAST_PATH_COUNT];
    CUcontext context;
    CUstream stream, upload_stream;
    cublasHandle_t cublas; // either may be NULL
    cublasLtHandle_t cublas_lt;
    char *why_no_cublas; // set if it is wanted, but cannot be loaded
    CUmodule *modules;
    CUfunction *functions;
    struct Convolutions *convolutions; // NULL unless the program has any, and cuDNN is wanted
    struct Ranks *ranks;               // NULL unless it shares training steps with other GPUs
    // Set once memory is taken. cuBLAS has the first part, and staged operands follow.
    CUdeviceptr workspace;
} Gpu;

// `gpu` is zeroed but for its libraries, which are loaded. Call gpu_close whatever the result.
bool gpu_open(Gpu *gpu, const DlcCudaProgram *program, int ordinal, DeviceChoice choice, Error *error);
void gpu_close(Gpu *gpu);

// While opening: lets launches take the path, unless the user has switched it off.
void gpu_add_path(Gpu *gpu, FastPath path, int64_t version);

// False if its module needs a later GPU.
bool gpu_has_function(const Gpu *gpu, int64_t function);

// Opening puts the context on top of the calling thread's stack, and closing takes it off. In between, these two give
// the thread its own context back, and take it over again.
void gpu_pop_context(const Gpu *gpu);
void gpu_push_context(const Gpu *gpu);

// Makes the context that of the calling thread, in place of the top of its stack.
bool gpu_enter(const Gpu *gpu, Error *error);

int64_t gpu_cublas_workspace_bytes(const Gpu *gpu);

// These are queued on the main stream.
bool gpu_upload(const Gpu *gpu, const void *target, const void *source, int64_t bytes, Error *error);
bool gpu_download(const Gpu *gpu, void *target, const void *source, int64_t bytes, Error *error);
bool gpu_clear(const Gpu *gpu, const void *target, int64_t bytes, Error *error);

void gpu_destroy_event(const Gpu *gpu, CUevent event); // accepts NULL

// For the main stream, or for an event.
bool gpu_wait(const Gpu *gpu, Error *error);
bool gpu_wait_for(const Gpu *gpu, CUevent event, Error *error);
