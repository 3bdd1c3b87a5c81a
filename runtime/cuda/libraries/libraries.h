// NVIDIA's driver and cuBLAS, opened at run time, so that the same executable starts on a machine that has neither.
#pragma once

#include "common/base/error.h"

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <stdint.h>

// The header's version of this is new in CUDA 12.8. Every function here must be in the driver for CUDA 12.0.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);

// The headers' macros turn some of these names into their current versions, such as cuMemAlloc_v2. The driver exports
// the old names too, so they are spelled only after that expansion.
// clang-format off
#define DRIVER_PROBES(X) X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString) X(cuDeviceGetCount)
#define DRIVER_FUNCTIONS(X) \
    X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain) \
    X(cuDevicePrimaryCtxRelease) X(cuCtxSetCurrent) X(cuMemGetInfo) X(cuMemAlloc) X(cuMemFree) X(cuMemHostRegister) \
    X(cuMemHostUnregister) X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync) X(cuMemsetD8Async) \
    X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuFuncSetAttribute) X(cuLaunchKernel) \
    X(cuStreamCreate) \
    X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamQuery) X(cuStreamWaitEvent) X(cuStreamBeginCapture) \
    X(cuStreamIsCapturing) X(cuStreamEndCapture) X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) \
    X(cuEventRecordWithFlags) X(cuEventSynchronize) X(cuEventQuery) X(cuEventElapsedTime) \
    X(cuGraphInstantiateWithFlags) X(cuGraphLaunch) X(cuGraphDestroy) X(cuGraphExecDestroy) \
    X(cuDeviceGetUuid) \
    X(cuCtxPushCurrent) X(cuCtxPopCurrent)
#define CUBLAS_FUNCTIONS(X) \
    X(cublasCreate) X(cublasDestroy) X(cublasSetStream) X(cublasSetWorkspace) X(cublasSetMathMode) \
    X(cublasGetStatusString) X(cublasGetVersion) X(cublasGemmEx_64) X(cublasGemmStridedBatchedEx_64) \
    X(cublasGemmBatchedEx_64) X(cublasLtCreate) X(cublasLtDestroy) X(cublasLtGetVersion) X(cublasLtMatmul) \
    X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtMatrixLayoutCreate) X(cublasLtMatrixLayoutDestroy) \
    X(cublasLtMatrixLayoutSetAttribute) X(cublasLtMatmulDescCreate) X(cublasLtMatmulDescDestroy) \
    X(cublasLtMatmulDescSetAttribute) X(cublasLtMatmulPreferenceCreate) X(cublasLtMatmulPreferenceDestroy) \
    X(cublasLtMatmulPreferenceSetAttribute)
// clang-format on

// One tensor of a call, as the simulated driver wants to hear of it: see docs/contributing/simulator.md.
typedef struct {
    uint64_t pointer; // what the call is given, which may lie outside the tensor
    uint64_t base, bytes;
    const char *name;
    uint64_t written, temporary;
} Operand;

typedef struct {
    void *driver;
#define DECLARE(name) __typeof__(name) *name;
    DRIVER_PROBES(DECLARE)
    DRIVER_FUNCTIONS(DECLARE)
    CUBLAS_FUNCTIONS(DECLARE)
#undef DECLARE
    // NULL with NVIDIA's driver.
    void (*describe_operands)(const Operand *operands, int count);
    void (*begin_tensor)(CUstream stream, uint64_t base, uint64_t bytes, const char *name);
} CudaLibraries;

// Each of these leaves the loader's message if it fails. The libraries stay open, since they run threads of their own.

// Finds only the probes, which every driver has.
bool load_driver_probes(CudaLibraries *cuda, Error *error);
bool load_driver_functions(CudaLibraries *cuda, Error *error);
bool load_cublas(CudaLibraries *cuda, int driver_version, Error *error);

// True on success. Otherwise the message names the call and the library's own account of the failure.
bool check_driver(const CudaLibraries *cuda, CUresult result, const char *call, Error *error);
bool check_cublas(const CudaLibraries *cuda, cublasStatus_t status, const char *call, Error *error);

#define DRIVER(cuda, error, call, ...) check_driver(cuda, (cuda)->call(__VA_ARGS__), #call, error)
#define CUBLAS(cuda, error, call, ...) check_cublas(cuda, (cuda)->call(__VA_ARGS__), #call, error)
