// Opening, starting and closing a GPU device.
#include "common/base/tensor.h"
#include "common/macros.h"
#include "runtime/cuda/choice.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/launch/convolution.h"
#include "runtime/cuda/launch/product.h"
#include "runtime/cuda/launch/ranks.h"
#include "runtime/cuda/libraries/probe.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// What is left free for the driver, which takes more as graphs are made and cuBLAS loads its kernels.
enum { LATE_DRIVER_BYTES = 128 << 20 };

// ---- Starting ----

// cuBLAS's own, and then the most that one product stages or one convolution needs.
static int64_t cuda_workspace_bytes(const Device *base, const PlanRequest *request) {
    int64_t most = 0;
    FOR_BITS (id, request->wanted) {
        const DlcEntry *entry = device_entry(base, id);
        for (int64_t i = 0; i < entry->launch_count; i++) {
            const DlcProduct *product = launch_detail(entry, i, DLC_CUDA_PRODUCT);
            int64_t rows = plan_rows_in(request, id, entry->launches[i].whole);
            int64_t bytes = product ? product_staging_bytes(base->program, product, rows) : 0;
            const DlcConvolution *convolution = launch_detail(entry, i, DLC_CUDA_CONVOLUTION);
            if (convolution)
                bytes = convolution_workspace_bytes(&((const CudaDevice *)base)->gpu, base->program, convolution, rows);
            most = MAX(most, bytes);
        }
    }
    return gpu_cublas_workspace_bytes(&((const CudaDevice *)base)->gpu) + most;
}

static bool take_memory(CudaDevice *device, Error *error) {
    Device *base = &device->base;
    Gpu *gpu = &device->gpu;
    int64_t bytes = base->plan.sides[SIDE_GPU].bytes;
    CUdeviceptr memory = 0;
    CUresult result = gpu->cuda.cuMemAlloc(&memory, bytes);
    size_t free_bytes = 0, total_bytes = 0; // NCCL, or another program, may have taken some since the plan was checked
    if (result == CUDA_ERROR_OUT_OF_MEMORY && gpu->cuda.cuMemGetInfo(&free_bytes, &total_bytes) == CUDA_SUCCESS)
        return FAIL(error,
                    "%s has too little memory: %s is needed, and %s is free. Lower --batch-size, or use --device cpu",
                    base->name, describe_bytes(bytes).text, describe_bytes((int64_t)free_bytes).text);
    if (!check_driver(&gpu->cuda, result, "cuMemAlloc", error))
        return false;
    base->bases[SIDE_GPU] = (char *)memory;
    gpu->workspace = memory + base->plan.sides[SIDE_GPU].scratch;
    // All of the host's allocation is pinned, so that the copies around `on cpu` can be part of a graph too.
    int64_t pinned = ROUND_UP(base->plan.sides[SIDE_HOST].bytes, sysconf(_SC_PAGESIZE));
    if (!DRIVER(&gpu->cuda, error, cuMemHostRegister, base->bases[SIDE_HOST], pinned, 0))
        return FAIL_WITHIN(error, "cannot pin %s of host memory: ", describe_bytes(pinned).text);
    device->is_pinned = true;
    return !gpu->cublas || CUBLAS(&gpu->cuda, error, cublasSetWorkspace, gpu->cublas, (void *)gpu->workspace,
                                  gpu_cublas_workspace_bytes(gpu));
}

static bool start_entry(CudaDevice *device, int id, Error *error) {
    const DlcEntry *entry = &device->base.code->entries[id];
    for (int slot = 0; slot < BATCH_SLOTS; slot++) {
        if (!(device->addresses[id][slot] = allocate(entry->buffer_count, sizeof(void *), error)))
            return false;
        plan_addresses(&device->base.plan, id, slot, device->base.bases, device->addresses[id][slot]);
    }
    for (int64_t i = 0; i < entry->launch_count; i++)
        device->uses_host[id] |= is_host_launch(entry, i);
    for (int64_t i = 0; i < entry->buffer_count; i++) {
        const DlcBuffer *buffer = &entry->buffers[i];
        void *address = device->addresses[id][0][i];
        int64_t bytes = plan_buffer_bytes(&device->base.plan, id, i);
        bool is_accumulator = buffer->kind == DLC_BUFFER_STATE &&
                              device->base.program->states[buffer->index].role == DLC_STATE_ACCUMULATOR;
        if (buffer->on_gpu && buffer->kind == DLC_BUFFER_CONSTANT &&
            !gpu_upload(&device->gpu, address, buffer->data, bytes, error))
            return false;
        if (buffer->on_gpu && is_accumulator && !gpu_clear(&device->gpu, address, bytes, error))
            return false;
    }
    return true;
}

static bool create_events(CudaDevice *device, Error *error) {
    const CudaLibraries *cuda = &device->gpu.cuda;
    for (Slot *slot = device->slots; slot < device->slots + BATCH_SLOTS; slot++)
        if (!DRIVER(cuda, error, cuEventCreate, &slot->uploaded, CU_EVENT_DISABLE_TIMING) ||
            !DRIVER(cuda, error, cuEventCreate, &slot->consumed, CU_EVENT_DISABLE_TIMING))
            return false;
    return DRIVER(cuda, error, cuEventCreate, &device->launch_start, CU_EVENT_DEFAULT) &&
           DRIVER(cuda, error, cuEventCreate, &device->launch_end, CU_EVENT_DEFAULT);
}

static bool cuda_clear_fault(Device *base, Error *error) {
    CudaDevice *device = (CudaDevice *)base;
    if (!cuda_wait(base, error))
        return false;
    memset(side_address(device, SIDE_HOST, base->plan.sides[SIDE_HOST].fault), 0, sizeof(DlcFault));
    return gpu_clear(&device->gpu, side_address(device, SIDE_GPU, base->plan.sides[SIDE_GPU].fault), sizeof(DlcFault),
                     error);
}

static bool has_products(const Device *base) {
    FOR_BITS (id, base->plan.request.wanted)
        for (int64_t i = 0; i < device_entry(base, id)->launch_count; i++)
            if (launch_detail(device_entry(base, id), i, DLC_CUDA_PRODUCT) ||
                launch_detail(device_entry(base, id), i, DLC_CUDA_CONVOLUTION))
                return true;
    return false;
}

static void warn_without_cublas(const CudaDevice *device) {
    if (!device->gpu.why_no_cublas || !has_products(&device->base))
        return;
    note(stderr,
         "warning: cuBLAS cannot be loaded (%s), so matrix products run on a plain kernel that has no tensor cores. "
         "Expect them to take several times as long, and in bf16 or with --tf32 tens of times. To cure that, install "
         "cuBLAS, as by `pip install nvidia-cublas-cu12`, or put its folder on LD_LIBRARY_PATH",
         device->gpu.why_no_cublas);
}

static bool cuda_start(Device *base, Error *error) {
    CudaDevice *device = (CudaDevice *)base;
    bool exchanges = false;
    FOR_BITS (id, base->plan.request.wanted)
        exchanges |= device->group && (device_entry(base, id)->traits & (DLC_ENTRY_SHARED | DLC_ENTRY_IN_LOCKSTEP));
    if (!gpu_enter(&device->gpu, error) ||
        (exchanges && !ranks_open(&device->gpu, device->group, &base->shared_times, error)) ||
        !take_memory(device, error) || !create_events(device, error) || !self_check_start(device, error))
        return false;
    FOR_BITS (id, base->plan.request.wanted)
        if (!start_entry(device, id, error))
            return false;
    warn_without_cublas(device);
    warn_without_cudnn(&device->gpu);
    return cuda_clear_fault(base, error);
}

// ---- Opening and closing ----

// Failures are ignored: whatever is left goes with the context.
static void release_resources(CudaDevice *device) {
    const Gpu *gpu = &device->gpu;
    gpu->cuda.cuCtxSetCurrent(gpu->context);
    if (device->base.bases[SIDE_GPU]) {
        gpu->cuda.cuStreamSynchronize(gpu->upload_stream);
        gpu->cuda.cuStreamSynchronize(gpu->stream);
        graph_cache_clear(&device->graphs, gpu);
        graph_cache_clear(&device->shared_graphs, gpu);
        gpu->cuda.cuMemFree((CUdeviceptr)device->base.bases[SIDE_GPU]);
    }
    if (device->is_pinned)
        gpu->cuda.cuMemHostUnregister(device->base.bases[SIDE_HOST]);
    gpu_destroy_event(gpu, device->launch_start);
    gpu_destroy_event(gpu, device->launch_end);
    for (int slot = 0; slot < BATCH_SLOTS; slot++) {
        gpu_destroy_event(gpu, device->slots[slot].uploaded);
        gpu_destroy_event(gpu, device->slots[slot].consumed);
    }
}

static void cuda_close(Device *base) {
    CudaDevice *device = (CudaDevice *)base;
    if (device->gpu.context)
        release_resources(device);
    gpu_close(&device->gpu);
    self_check_close(&device->check);
    for (int id = 0; id < DLC_MAX_ENTRIES; id++)
        for (int slot = 0; slot < BATCH_SLOTS; slot++)
            free((void *)device->addresses[id][slot]);
    free(device);
}

static void cuda_leave_thread(const Device *base) {
    gpu_pop_context(&((const CudaDevice *)base)->gpu);
}

static void cuda_enter_thread(const Device *base) {
    gpu_push_context(&((const CudaDevice *)base)->gpu);
}

static const DeviceMethods CUDA_METHODS = {
    .workspace_bytes = cuda_workspace_bytes,
    .check_bytes = self_check_bytes,
    .start = cuda_start,
    .write_state = cuda_write_state,
    .read_state = cuda_read_state,
    .copy_state = cuda_copy_state,
    .write_flags = cuda_write_flags,
    .run = cuda_run,
    .wait = cuda_wait,
    .clear_fault = cuda_clear_fault,
    .result = cuda_result,
    .clear_buffer = cuda_clear_buffer,
    .read_buffer = cuda_read_buffer,
    .leave_thread = cuda_leave_thread,
    .enter_thread = cuda_enter_thread,
    .close = cuda_close,
};

static bool open_gpu(CudaDevice *device, DeviceChoice choice, Error *error) {
    Gpu *gpu = &device->gpu;
    int ordinal;
    if (!choose_gpu(choice, device->base.visible_gpus, &ordinal, error))
        return false;
    // Free memory is measured once the context, cuBLAS and the code have taken theirs.
    size_t free_bytes = 0, total_bytes = 0;
    if (!gpu_open(gpu, device->base.program->cuda, ordinal, choice, error) ||
        !DRIVER(&gpu->cuda, error, cuMemGetInfo, &free_bytes, &total_bytes))
        return false;
    device->base.gpu_free_bytes = (int64_t)(free_bytes - MIN(free_bytes / 16, LATE_DRIVER_BYTES));
    snprintf(device->base.name, sizeof device->base.name, "cuda:%d (%s%s%s%s)", ordinal, gpu->name,
             choice.tf32 ? ", tf32" : "", gpu->why_no_cublas ? ", without cuBLAS" : "",
             gpu_lacks_cudnn(gpu) ? ", without cuDNN" : "");
    return true;
}

// So that a step can be planned and counted on any machine.
static void assume_gpu(CudaDevice *device, DeviceChoice choice, const char *why_no_gpu) {
    enum { H100_ARCHITECTURE = 90, H100_FREE_GIB = 78 };
    Gpu *gpu = &device->gpu;
    gpu->program = device->base.program->cuda;
    gpu->architecture = H100_ARCHITECTURE;
    gpu->uses_tf32 = choice.tf32;
    gpu->fast_paths = (BIT(FAST_PATH_COUNT) - 1) & ~choice.fast_paths.switched_off;
    device->base.gpu_free_bytes = (int64_t)H100_FREE_GIB << 30;
    device->base.why_no_gpu = why_no_gpu;
    snprintf(device->base.name, sizeof device->base.name, "cuda (an assumed H100 of 80 GB, with every library%s)",
             choice.tf32 ? ", tf32" : "");
}

Device *cuda_device_open(const DlcProgram *program, DeviceChoice choice, const char **why_no_gpu, Error *error) {
    CudaDevice *device = allocate(1, sizeof *device, error);
    if (!device)
        return NULL;
    device->base =
        (Device){&CUDA_METHODS, program, &program->cuda->code, .main_side = SIDE_GPU, .is_asynchronous = true};
    device->group = choice.group;
    device->check.mode = choice.fast_paths.self_check;
    Probe probe = probe_machine(&device->gpu.cuda, &device->base.visible_gpus, error);
    if (probe == PROBE_READY && open_gpu(device, choice, error))
        return &device->base;
    if (choice.only_plans && strcmp(choice.name, "cuda") == 0 && probe_why_no_gpu(probe)) {
        assume_gpu(device, choice, probe_why_no_gpu(probe));
        return &device->base;
    }
    cuda_close(&device->base);
    *why_no_gpu = probe_why_no_gpu(probe);
    if (strcmp(choice.name, "auto") != 0) {
        error_format_prefix(error, "cannot use --device %s: ", choice.name);
    } else if (!*why_no_gpu) {
        error_format_prefix(error, "this machine has an NVIDIA GPU that cannot be used: ");
        error_append(error, ". To run without it, pass --device cpu");
    }
    return NULL;
}
