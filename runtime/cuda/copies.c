// Moves states, flags and results in and out of a GPU device.
#include "runtime/cuda/device.h"

#include <string.h>

// Writes to a region on each side that has it.
static bool write_region(CudaDevice *device, int64_t on_host, int64_t on_gpu, int64_t offset, const void *source,
                         int64_t bytes, Error *error) {
    if (!cuda_wait(&device->base, error))
        return false;
    if (on_host != PLAN_ABSENT && bytes)
        memcpy(side_address(device, SIDE_HOST, on_host + offset), source, bytes);
    return on_gpu == PLAN_ABSENT ||
           (gpu_upload(&device->gpu, side_address(device, SIDE_GPU, on_gpu + offset), source, bytes, error) &&
            gpu_wait(&device->gpu, error));
}

static bool read_memory(CudaDevice *device, bool on_gpu, void *target, const void *source, int64_t bytes,
                        Error *error) {
    if (!cuda_wait(&device->base, error))
        return false;
    if (on_gpu)
        return gpu_download(&device->gpu, target, source, bytes, error) && gpu_wait(&device->gpu, error);
    memcpy(target, source, bytes);
    return true;
}

bool cuda_write_state(Device *base, int64_t state, int64_t offset, const void *source, int64_t bytes, Error *error) {
    const SidePlan *sides = base->plan.sides;
    return write_region((CudaDevice *)base, sides[SIDE_HOST].states[state], sides[SIDE_GPU].states[state], offset,
                        source, bytes, error);
}

bool cuda_write_flags(Device *base, const float *flags, Error *error) {
    const SidePlan *sides = base->plan.sides;
    return write_region((CudaDevice *)base, sides[SIDE_HOST].flags, sides[SIDE_GPU].flags, 0, flags,
                        base->program->flag_count * (int64_t)sizeof *flags, error);
}

static Side side_of_state(const Device *base, int64_t state) {
    return base->plan.sides[SIDE_GPU].states[state] == PLAN_ABSENT ? SIDE_HOST : SIDE_GPU;
}

bool cuda_read_state(Device *base, int64_t state, int64_t offset, void *target, int64_t bytes, Error *error) {
    CudaDevice *device = (CudaDevice *)base;
    Side side = side_of_state(base, state);
    const char *source = side_address(device, side, base->plan.sides[side].states[state] + offset);
    return read_memory(device, side == SIDE_GPU, target, source, bytes, error);
}

// An entry that writes a state on the host has finished when `run` returns.
bool cuda_copy_state(Device *base, int64_t target, int64_t offset, int64_t source, int64_t bytes, Error *error) {
    const CudaDevice *device = (CudaDevice *)base;
    Side side = side_of_state(base, source);
    const int64_t *states = base->plan.sides[side].states;
    char *to = side_address(device, side, states[target] + offset), *from = side_address(device, side, states[source]);
    if (side == SIDE_GPU)
        return DRIVER(&device->gpu.cuda, error, cuMemcpyDtoDAsync, (CUdeviceptr)to, (CUdeviceptr)from, bytes,
                      device->gpu.stream);
    memcpy(to, from, bytes);
    return true;
}

const void *cuda_result(Device *base, int entry, int64_t result, Error *error) {
    CudaDevice *device = (CudaDevice *)base;
    int64_t number = base->code->entries[entry].results[result].buffer;
    const DlcBuffer *buffer = &base->code->entries[entry].buffers[number];
    const void *address = device->addresses[entry][device->slot][number];
    if (!buffer->on_gpu)
        return cuda_wait(base, error) ? address : NULL;
    char *mirror = side_address(device, SIDE_HOST, base->plan.entries[entry].mirrors[result]);
    return read_memory(device, true, mirror, address, device_buffer_bytes(base, buffer), error) ? mirror : NULL;
}

bool cuda_clear_buffer(Device *base, int64_t buffer, int64_t bytes, Error *error) {
    const CudaDevice *device = (CudaDevice *)base;
    const DlcFrame *frame = device->launcher.frame;
    if (frame->entry->buffers[buffer].on_gpu)
        return gpu_clear(&device->gpu, frame->addresses[buffer], bytes, error);
    memset(frame->addresses[buffer], 0, bytes);
    return true;
}

bool cuda_read_buffer(Device *base, int64_t buffer, int64_t offset, void *target, int64_t bytes, Error *error) {
    CudaDevice *device = (CudaDevice *)base;
    const DlcFrame *frame = device->launcher.frame;
    const char *source = (const char *)frame->addresses[buffer] + offset;
    return read_memory(device, frame->entry->buffers[buffer].on_gpu, target, source, bytes, error);
}
