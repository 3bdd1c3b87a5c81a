// Device and pinned memory. A device address lies in pages that the host cannot touch and that are never reused; the
// bytes themselves are kept elsewhere.
#include "common/macros.h"
#include "tests/gpusim/driver/driver.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// CUDA promises this alignment, and an allocation has no better.
enum { DEVICE_ALIGNMENT = 256, GUARD_BYTES = 1 << 16 };

static struct sigaction previous_handler;

static bool is_device(const Allocation *allocation) {
    return allocation->address != (uintptr_t)allocation->data;
}

// The newest comes first, since the host may reuse the addresses of freed pinned memory.
Allocation *sim_allocation_at(uint64_t address) {
    for (Allocation *allocation = driver.allocations; allocation; allocation = allocation->next) {
        bool device = is_device(allocation);
        uint64_t margin = device ? GUARD_BYTES : 0;
        if (address - allocation->address + margin < allocation->bytes + 2 * margin && (device || !allocation->freed))
            return allocation;
    }
    return NULL;
}

static void on_segmentation_fault(int number, siginfo_t *cause, void *context) {
    (void)context;
    const Allocation *allocation = sim_allocation_at((uintptr_t)cause->si_addr);
    if (allocation && is_device(allocation))
        sim_fail("device pointer", "the host touches %p, which is device memory", cause->si_addr);
    sigaction(number, &previous_handler, NULL);
    if (cause->si_code <= 0) // sent, not caused, so it will not come again by itself
        raise(number);
}

static void *map_pages(uint64_t bytes, int protection) {
    void *pages = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        sim_fail("host memory", "the simulator cannot map %" PRIu64 " bytes", bytes);
    return pages;
}

static Allocation *add_allocation(Allocation fields) {
    if (!driver.allocations)
        sigaction(SIGSEGV,
                  &(struct sigaction){.sa_sigaction = on_segmentation_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK},
                  &previous_handler);
    fields.context = sim_context();
    fields.next = driver.allocations;
    return driver.allocations = arena_copy(driver.arena, &fields, sizeof fields);
}

Allocation *sim_allocate(uint64_t bytes, const char *name) {
    require_argument(bytes > 0, "a size above 0");
    uintptr_t pages = (uintptr_t)map_pages(bytes + 3 * (uint64_t)GUARD_BYTES, PROT_NONE);
    return add_allocation((Allocation){.address = pages + GUARD_BYTES + DEVICE_ALIGNMENT,
                                       .bytes = bytes,
                                       .data = map_pages(bytes, PROT_READ | PROT_WRITE),
                                       .written = map_pages(bytes, PROT_READ | PROT_WRITE),
                                       .name = intern(name)});
}

void free_allocation(Allocation *allocation) {
    if (allocation->counted)
        allocation->context->device->used_bytes -= (int64_t)allocation->bytes;
    if (is_device(allocation))
        munmap(allocation->written, allocation->bytes);
    if (!allocation->registered)
        munmap(allocation->data, allocation->bytes);
    allocation->freed = true;
}

void sim_check_reachable(const Allocation *allocation, uint64_t address, CUcontext context, const char *who) {
    if (!allocation || !(is_device(allocation) || allocation->mapped))
        sim_fail("host pointer", "%s: 0x%" PRIx64 " is not device memory", who, address);
    if (allocation->freed)
        sim_fail("freed", "%s: %s has been freed", who, allocation->name);
    if (allocation->context != context)
        sim_fail("wrong context", "%s: %s belongs to another context", who, allocation->name);
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    DRIVER_ENTER;
    *free_bytes = (size_t)(driver.memory_bytes - sim_context()->device->used_bytes);
    *total_bytes = (size_t)driver.memory_bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    DRIVER_ENTER;
    sim_forbid_during_capture();
    Device *device = sim_context()->device;
    if (bytes > (uint64_t)(driver.memory_bytes - device->used_bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    Allocation *allocation = sim_allocate(bytes, "an allocation");
    allocation->counted = true;
    device->used_bytes += (int64_t)bytes;
    device->peak_bytes = MAX(device->peak_bytes, device->used_bytes);
    step_counts(sim_context())->allocations++;
    *address = allocation->address;
    return CUDA_SUCCESS;
}

bool sim_take_memory(CUcontext context, int64_t bytes) {
    bool fits = bytes <= driver.memory_bytes - context->device->used_bytes;
    context->device->used_bytes += fits ? bytes : 0;
    return fits;
}

// Freeing waits for the context's work, as on hardware.
static CUresult release(uint64_t address, bool device, bool registered) {
    sim_forbid_during_capture();
    sim_context();
    Allocation *allocation = sim_allocation_at(address);
    if (!allocation || allocation->freed || allocation->address != address || is_device(allocation) != device ||
        allocation->registered != registered)
        sim_fail("bad free", "%s: 0x%" PRIx64 " does not start a live allocation of its kind", sim_call(), address);
    finish_context(allocation->context);
    free_allocation(allocation);
    return sim_context()->device->error;
}

CUresult cuMemFree(CUdeviceptr address) {
    DRIVER_ENTER;
    return address ? release(address, true, false) : CUDA_SUCCESS;
}

static void add_pinned(void *data, size_t bytes, bool mapped, bool registered) {
    step_counts(sim_context())->allocations++;
    add_allocation((Allocation){.address = (uintptr_t)data,
                                .bytes = bytes,
                                .data = data,
                                .name = "pinned memory",
                                .mapped = mapped,
                                .registered = registered});
}

// Fresh pinned memory is not zero.
static CUresult allocate_pinned(void **data, size_t bytes, bool mapped) {
    sim_forbid_during_capture();
    require_argument(bytes > 0, "a size above 0");
    *data = memset(map_pages(bytes, PROT_READ | PROT_WRITE), 0xff, bytes);
    add_pinned(*data, bytes, mapped, false);
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **data, size_t bytes, unsigned flags) {
    DRIVER_ENTER;
    return allocate_pinned(data, bytes, flags & CU_MEMHOSTALLOC_DEVICEMAP);
}

CUresult cuMemAllocHost(void **data, size_t bytes) {
    DRIVER_ENTER;
    return allocate_pinned(data, bytes, false);
}

CUresult cuMemFreeHost(void *data) {
    DRIVER_ENTER;
    return data ? release((uintptr_t)data, false, false) : CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *data, size_t bytes, unsigned flags) {
    DRIVER_ENTER;
    sim_forbid_during_capture();
    require_argument(data && bytes > 0, "memory to register");
    for (const Allocation *other = driver.allocations; other; other = other->next)
        require_argument(other->freed || !sim_overlap(other->address, other->bytes, (uintptr_t)data, bytes),
                         "host memory that is not pinned already");
    add_pinned(data, bytes, flags & CU_MEMHOSTREGISTER_DEVICEMAP, true);
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *data) {
    DRIVER_ENTER;
    return release((uintptr_t)data, false, true);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *data, unsigned flags) {
    DRIVER_ENTER;
    const Allocation *allocation = sim_allocation_at((uintptr_t)data);
    require_argument(allocation && allocation->mapped && flags == 0, "memory pinned with DEVICEMAP, and flags of 0");
    *address = (uintptr_t)data;
    return CUDA_SUCCESS;
}
