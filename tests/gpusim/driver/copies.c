// Copies and memsets. Each waits no more than NVIDIA's "API synchronization behavior" promises: a copy from pageable
// memory returns once its source is staged, and a memset or a copy within the device returns at once.
#include "tests/gpusim/driver/driver.h"

#include <string.h>

typedef enum { TO_DEVICE, TO_HOST, ON_DEVICE } Direction;

// spans[0] is on the device: the target, unless the copy is to the host.
typedef struct {
    Work work;
    Direction direction;
    bool pageable;
    void *host;
    uint8_t staged[];
} Copy;

typedef struct {
    Work work;
    uint32_t value, size;
} Fill;

static bool run_copy(Work *work, Counts *counts) {
    const Copy *copy = (const Copy *)work;
    const Span *device = &work->spans[0];
    if (copy->direction == TO_HOST) {
        sim_check_written(device, work->name);
        memcpy(copy->host, sim_span_data(device), device->bytes);
    } else if (copy->direction == TO_DEVICE) {
        memcpy(sim_span_data(device), copy->host, device->bytes);
        sim_mark_written(device);
    } else {
        sim_check_written(&work->spans[1], work->name);
        memcpy(sim_span_data(device), sim_span_data(&work->spans[1]), device->bytes);
        sim_mark_written(device);
    }
    int64_t *totals[] = {&counts->bytes_to_device, &counts->bytes_to_host, &counts->bytes_on_device};
    *totals[copy->direction] += (int64_t)device->bytes;
    counts->pageable_bytes += copy->pageable ? (int64_t)device->bytes : 0;
    return true;
}

// Gives false for pageable memory.
static bool find_pinned(const void *host, size_t bytes, bool written, Span *span) {
    Allocation *allocation = sim_allocation_at((uintptr_t)host);
    if (!allocation)
        return false;
    if (allocation->written)
        sim_fail("device pointer", "%s was given device memory for its host side", sim_call());
    if (bytes > allocation->address + allocation->bytes - (uintptr_t)host)
        sim_fail("out of bounds", "%s: %zu bytes run past the end of pinned memory", sim_call(), bytes);
    *span = (Span){.allocation = allocation,
                   .address = (uintptr_t)host,
                   .bytes = bytes,
                   .name = allocation->name,
                   .written = written};
    return true;
}

static CUresult wait_for(CUstream stream) {
    return host_wait(sim_context(), stream_clock(resolve_stream(stream)));
}

static CUresult copy_across(Direction direction, CUdeviceptr device, void *host, size_t bytes, CUstream stream,
                            bool synchronous) {
    if (!bytes)
        return CUDA_SUCCESS;
    require_argument(host, "host memory");
    Span spans[2] = {sim_span("the device's side", device, bytes, direction == TO_DEVICE)};
    bool pinned = find_pinned(host, bytes, direction == TO_HOST, &spans[1]), staged = !pinned && direction == TO_DEVICE;
    if (!pinned && sim_is_capturing(stream))
        sim_fail("capture", "%s captures a copy of memory that is not pinned", sim_call());
    if (synchronous && staged)
        wait_for(stream);
    Copy *copy = sim_new_work(sizeof(Copy) + (staged ? bytes : 0), run_copy, spans, 1 + pinned);
    copy->direction = direction;
    copy->pageable = !pinned;
    copy->host = staged ? memcpy(copy->staged, host, bytes) : host;
    sim_submit(stream, &copy->work);
    return synchronous && !staged ? wait_for(stream) : sim_context()->device->error;
}

CUresult cuMemcpyHtoD(CUdeviceptr target, const void *source, size_t bytes) {
    DRIVER_ENTER;
    return copy_across(TO_DEVICE, target, (void *)source, bytes, NULL, true);
}

CUresult cuMemcpyDtoH(void *target, CUdeviceptr source, size_t bytes) {
    DRIVER_ENTER;
    return copy_across(TO_HOST, source, target, bytes, NULL, true);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t bytes, CUstream stream) {
    DRIVER_ENTER;
    return copy_across(TO_DEVICE, target, (void *)source, bytes, stream, false);
}

CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t bytes, CUstream stream) {
    DRIVER_ENTER;
    return copy_across(TO_HOST, source, target, bytes, stream, false);
}

static Span span_in(CUcontext context, const char *argument, CUdeviceptr address, size_t bytes, bool written) {
    sim_check_handle(context, "context");
    CUcontext current = sim_swap_context(context);
    Span span = sim_span(argument, address, bytes, written);
    sim_swap_context(current);
    return span;
}

static CUresult copy_within(CUdeviceptr target, CUcontext target_context, CUdeviceptr source, CUcontext source_context,
                            size_t bytes, CUstream stream) {
    if (!bytes)
        return CUDA_SUCCESS;
    Span spans[2];
    spans[0] = span_in(target_context, "the target", target, bytes, true);
    spans[1] = span_in(source_context, "the source", source, bytes, false);
    if (sim_overlap(target, bytes, source, bytes))
        sim_fail("overlap", "%s: the source and the target overlap", sim_call());
    Copy *copy = sim_new_work(sizeof(Copy), run_copy, spans, 2);
    copy->direction = ON_DEVICE;
    sim_submit(stream, &copy->work);
    return sim_context()->device->error;
}

CUresult cuMemcpyDtoD(CUdeviceptr target, CUdeviceptr source, size_t bytes) {
    DRIVER_ENTER;
    return copy_within(target, sim_context(), source, sim_context(), bytes, NULL);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream) {
    DRIVER_ENTER;
    return copy_within(target, sim_context(), source, sim_context(), bytes, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr target, CUcontext target_context, CUdeviceptr source, CUcontext source_context,
                           size_t bytes, CUstream stream) {
    DRIVER_ENTER;
    return copy_within(target, target_context, source, source_context, bytes, stream);
}

static bool run_fill(Work *work, Counts *counts) {
    (void)counts;
    const Fill *fill = (const Fill *)work;
    uint8_t *data = sim_span_data(work->spans);
    uint64_t bytes = work->spans->bytes;
    if (fill->size == 1)
        memset(data, (int)fill->value, bytes);
    for (uint64_t offset = 0; fill->size == 4 && offset < bytes; offset += 4)
        memcpy(data + offset, &fill->value, 4);
    sim_mark_written(work->spans);
    return true;
}

static CUresult fill_with(CUdeviceptr target, uint32_t value, uint32_t size, size_t count, CUstream stream) {
    if (!count)
        return CUDA_SUCCESS;
    Span span = sim_span("the target", target, count * size, true);
    if (target % size)
        sim_fail("misaligned", "%s: the target is not a multiple of %u", sim_call(), size);
    Fill *fill = sim_new_work(sizeof(Fill), run_fill, &span, 1);
    fill->value = value;
    fill->size = size;
    sim_submit(stream, &fill->work);
    return sim_context()->device->error;
}

CUresult cuMemsetD8(CUdeviceptr target, unsigned char value, size_t count) {
    DRIVER_ENTER;
    return fill_with(target, value, 1, count, NULL);
}

CUresult cuMemsetD32(CUdeviceptr target, unsigned value, size_t count) {
    DRIVER_ENTER;
    return fill_with(target, value, 4, count, NULL);
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t count, CUstream stream) {
    DRIVER_ENTER;
    return fill_with(target, value, 1, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr target, unsigned value, size_t count, CUstream stream) {
    DRIVER_ENTER;
    return fill_with(target, value, 4, count, stream);
}
