#include "runtime/cuda/launch/gpu.h"

#include "common/macros.h"
#include "runtime/cuda/launch/convolution.h"
#include "runtime/cuda/launch/gemm.h"
#include "runtime/cuda/launch/ranks.h"

#include <stdlib.h>
#include <xxhash.h>
#include <zlib.h>

enum { HOPPER = 90, AMPERE = 80 };

static bool describe_device(Gpu *gpu, int ordinal, Error *error) {
    const CudaLibraries *cuda = &gpu->cuda;
    int major = 0, minor = 0, oldest = (int)gpu->program->oldest_architecture;
    if (!DRIVER(cuda, error, cuDeviceGet, &gpu->device, ordinal) ||
        !DRIVER(cuda, error, cuDriverGetVersion, &gpu->driver_version) ||
        !DRIVER(cuda, error, cuDeviceGetName, gpu->name, sizeof gpu->name, gpu->device) ||
        !DRIVER(cuda, error, cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu->device) ||
        !DRIVER(cuda, error, cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu->device))
        return false;
    gpu->architecture = 10 * major + minor;
    return gpu->architecture >= oldest || FAIL(error,
                                               "%s is too old: compute capability %d.%d is needed, and it has %d.%d. "
                                               "Choose another with --device cuda:N",
                                               gpu->name, oldest / 10, oldest % 10, major, minor);
}

// A cubin runs on the later members of its own generation too.
static const void *best_cubin(const Gpu *gpu, const DlcCudaModule *module) {
    const DlcCubin *best = NULL;
    for (int64_t i = 0; i < module->cubin_count; i++) {
        const DlcCubin *cubin = &module->cubins[i];
        if (cubin->architecture / 10 == gpu->architecture / 10 && cubin->architecture <= gpu->architecture &&
            (!best || cubin->architecture > best->architecture))
            best = cubin;
    }
    return best ? best->image : NULL;
}

// The text, for free(); or NULL.
static char *unpack_ptx(const DlcCudaModule *module, Error *error) {
    uLong bytes = module->ptx_bytes;
    char *ptx = allocate(module->ptx_bytes, 1, error);
    int status = ptx ? uncompress((Bytef *)ptx, &bytes, module->packed_ptx, module->packed_bytes) : Z_MEM_ERROR;
    if (status == Z_OK)
        return ptx;
    free(ptx);
    error_format(error, "cannot unpack the GPU code: %s", zError(status));
    return NULL;
}

static bool load_module(Gpu *gpu, int64_t number, Error *error) {
    const CudaLibraries *cuda = &gpu->cuda;
    const DlcCudaModule *module = &gpu->program->modules[number];
    const void *cubin = best_cubin(gpu, module);
    CUmodule loaded = NULL;
    CUresult result = cubin ? cuda->cuModuleLoadData(&loaded, cubin) : CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (result != CUDA_SUCCESS) { // a driver may also refuse the cubin of a later toolkit
        char *ptx = unpack_ptx(module, error);
        if (!ptx)
            return false;
        result = cuda->cuModuleLoadData(&loaded, ptx);
        free(ptx);
    }
    if (check_driver(cuda, result, "cuModuleLoadData", error)) {
        gpu->modules[number] = loaded;
        return true;
    }
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION || result == CUDA_ERROR_INVALID_PTX)
        error_append(error, ". Update the NVIDIA driver, or compile with --gpu-arch sm_%d", gpu->architecture);
    if (result == CUDA_ERROR_JIT_COMPILER_NOT_FOUND)
        error_append(error, ". Compile with --gpu-arch sm_%d", gpu->architecture);
    return false;
}

// Their plain twins are in the other modules, so the run can do without them.
static void load_tensor_core_modules(Gpu *gpu, Error *error) {
    uint64_t hash = 0;
    for (int64_t i = 0; i < gpu->program->module_count; i++) {
        const DlcCudaModule *module = &gpu->program->modules[i];
        if (gpu->modules[i] || module->architecture > gpu->architecture ||
            HAS_BIT(gpu->switched_off, PATH_MMA_ATTENTION))
            continue;
        if (!load_module(gpu, i, error)) {
            note(stderr, "warning: %s does without %s: %s", gpu->name, fast_path_title(PATH_MMA_ATTENTION),
                 error->message);
            return;
        }
        hash = XXH64(module->packed_ptx, module->packed_bytes, hash);
    }
    gpu_add_path(gpu, PATH_MMA_ATTENTION, (int64_t)(hash >> 1));
}

static bool load_code(Gpu *gpu, Error *error) {
    const DlcCudaProgram *program = gpu->program;
    if (!(gpu->modules = allocate(program->module_count, sizeof(CUmodule), error)) ||
        !(gpu->functions = allocate(program->function_count, sizeof(CUfunction), error)))
        return false;
    for (int64_t i = 0; i < program->module_count; i++)
        if (program->modules[i].architecture <= program->oldest_architecture && !load_module(gpu, i, error))
            return false;
    load_tensor_core_modules(gpu, error);
    for (int64_t i = 0; i < program->function_count; i++)
        if (gpu_has_function(gpu, i) && !DRIVER(&gpu->cuda, error, cuModuleGetFunction, &gpu->functions[i],
                                                gpu->modules[program->functions[i].module], program->functions[i].name))
            return false;
    return true;
}

static bool open_context(Gpu *gpu, Error *error) {
    CUcontext context = NULL;
    if (!DRIVER(&gpu->cuda, error, cuDevicePrimaryCtxRetain, &context, gpu->device)) {
        error_append(error, ". See with nvidia-smi whether other programs hold %s or its memory", gpu->name);
        return false;
    }
    gpu->context = context;
    gpu_push_context(gpu);
    return DRIVER(&gpu->cuda, error, cuStreamCreate, &gpu->stream, CU_STREAM_NON_BLOCKING) &&
           DRIVER(&gpu->cuda, error, cuStreamCreate, &gpu->upload_stream, CU_STREAM_NON_BLOCKING);
}

static bool check_tf32(const Gpu *gpu, Error *error) {
    return !gpu->uses_tf32 || gpu->architecture >= AMPERE ||
           FAIL(error, "%s has no TF32, which needs compute capability 8.0. Leave out --tf32", gpu->name);
}

bool gpu_open(Gpu *gpu, const DlcCudaProgram *program, int ordinal, DeviceChoice choice, Error *error) {
    gpu->program = program;
    gpu->uses_tf32 = choice.tf32;
    gpu->switched_off = choice.fast_paths.switched_off;
    return describe_device(gpu, ordinal, error) && check_tf32(gpu, error) && open_context(gpu, error) &&
           cublas_open(gpu, error) && convolutions_open(gpu, error) && load_code(gpu, error);
}

void gpu_add_path(Gpu *gpu, FastPath path, int64_t version) {
    gpu->fast_paths |= BIT(path) & ~gpu->switched_off;
    gpu->path_versions[path] = version;
}

bool gpu_has_function(const Gpu *gpu, int64_t function) {
    return gpu->modules[gpu->program->functions[function].module];
}

void gpu_close(Gpu *gpu) {
    const CudaLibraries *cuda = &gpu->cuda;
    ranks_close(gpu);
    convolutions_close(gpu);
    cublas_close(gpu);
    for (int64_t i = 0; gpu->modules && i < gpu->program->module_count; i++)
        if (gpu->modules[i])
            cuda->cuModuleUnload(gpu->modules[i]);
    if (gpu->stream)
        cuda->cuStreamDestroy(gpu->stream);
    if (gpu->upload_stream)
        cuda->cuStreamDestroy(gpu->upload_stream);
    if (gpu->context) {
        gpu_pop_context(gpu);
        cuda->cuDevicePrimaryCtxRelease(gpu->device);
    }
    free((void *)gpu->modules);
    free((void *)gpu->functions);
}

// These fail only once the driver has shut down, which the next call reports.
void gpu_push_context(const Gpu *gpu) {
    gpu->cuda.cuCtxPushCurrent(gpu->context);
}

void gpu_pop_context(const Gpu *gpu) {
    CUcontext popped;
    gpu->cuda.cuCtxPopCurrent(&popped);
}

bool gpu_enter(const Gpu *gpu, Error *error) {
    return DRIVER(&gpu->cuda, error, cuCtxSetCurrent, gpu->context);
}

// The sizes that cuBLAS's manual recommends.
int64_t gpu_cublas_workspace_bytes(const Gpu *gpu) {
    return gpu->architecture >= HOPPER ? 32 << 20 : 4 << 20;
}

bool gpu_upload(const Gpu *gpu, const void *target, const void *source, int64_t bytes, Error *error) {
    return bytes == 0 || DRIVER(&gpu->cuda, error, cuMemcpyHtoDAsync, (CUdeviceptr)target, source, bytes, gpu->stream);
}

bool gpu_download(const Gpu *gpu, void *target, const void *source, int64_t bytes, Error *error) {
    return bytes == 0 || DRIVER(&gpu->cuda, error, cuMemcpyDtoHAsync, target, (CUdeviceptr)source, bytes, gpu->stream);
}

bool gpu_clear(const Gpu *gpu, const void *target, int64_t bytes, Error *error) {
    return bytes == 0 || DRIVER(&gpu->cuda, error, cuMemsetD8Async, (CUdeviceptr)target, 0, bytes, gpu->stream);
}

void gpu_destroy_event(const Gpu *gpu, CUevent event) {
    if (event)
        gpu->cuda.cuEventDestroy(event);
}

bool gpu_wait(const Gpu *gpu, Error *error) {
    return gpu->ranks ? ranks_wait(gpu, NULL, error) : DRIVER(&gpu->cuda, error, cuStreamSynchronize, gpu->stream);
}

bool gpu_wait_for(const Gpu *gpu, CUevent event, Error *error) {
    return gpu->ranks ? ranks_wait(gpu, event, error) : DRIVER(&gpu->cuda, error, cuEventSynchronize, event);
}
