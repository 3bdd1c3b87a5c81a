#include "runtime/cuda/libraries/libraries.h"

#include "common/base/nvidia_library.h"

#include <dlfcn.h>

#define MEMORY_CURE ". The GPU has too little memory left: lower --batch-size, or stop other programs that use it"

#define SPELL(name) #name
#define FIND(name)                                                                                                     \
    if (!(cuda->name = (__typeof__(name) *)dlsym(library, SPELL(name))))                                               \
        return FAIL(error, "%s", dlerror());

bool load_driver_probes(CudaLibraries *cuda, Error *error) {
    void *library = cuda->driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return FAIL(error, "%s", dlerror());
    DRIVER_PROBES(FIND)
    return true;
}

bool load_driver_functions(CudaLibraries *cuda, Error *error) {
    void *library = cuda->driver;
    DRIVER_FUNCTIONS(FIND)
    cuda->describe_operands = (__typeof__(cuda->describe_operands))dlsym(library, "gpusimDescribeOperands");
    cuda->begin_tensor = (__typeof__(cuda->begin_tensor))dlsym(library, "gpusimBeginTensor");
    return true;
}

// A driver runs the libraries of its own CUDA release and of earlier ones. cuBLAS brings the cuBLASLt that suits it.
bool load_cublas(CudaLibraries *cuda, int driver_version, Error *error) {
    static const char *const names[] = {"libcublas.so.13", "libcublas.so.12", NULL};
    void *library = open_nvidia_library(driver_version >= 13000 ? names : names + 1, NULL, error);
    if (!library)
        return false;
    CUBLAS_FUNCTIONS(FIND)
    return true;
}

bool check_driver(const CudaLibraries *cuda, CUresult result, const char *call, Error *error) {
    if (result == CUDA_SUCCESS)
        return true;
    const char *name = NULL, *meaning = NULL;
    if (cuda->cuGetErrorName(result, &name) != CUDA_SUCCESS || cuda->cuGetErrorString(result, &meaning) != CUDA_SUCCESS)
        return FAIL(error, "%s failed with CUDA error %d", call, (int)result);
    return FAIL(error, "%s failed: %s (%s)%s", call, meaning, name,
                result == CUDA_ERROR_OUT_OF_MEMORY ? MEMORY_CURE : "");
}

bool check_cublas(const CudaLibraries *cuda, cublasStatus_t status, const char *call, Error *error) {
    return status == CUBLAS_STATUS_SUCCESS || FAIL(error, "%s failed: %s%s", call, cuda->cublasGetStatusString(status),
                                                   status == CUBLAS_STATUS_ALLOC_FAILED ? MEMORY_CURE : "");
}
