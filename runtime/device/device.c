#include "runtime/device/device.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/base/tensor.h"
#include "common/macros.h"
#include "runtime/cpu/cpu.h"
#include "runtime/device/holdings.h"

enum { HUGE_PAGE_BYTES = 2 << 20 };

static Device *open_gpu(const DlcProgram *program, DeviceChoice choice, const char **why_no_gpu, Error *error) {
#if DLC_HAVE_CUDA
    if (program->cuda)
        return cuda_device_open(program, choice, why_no_gpu, error);
#endif
    *why_no_gpu = "this executable has no CUDA code";
    error_format(error, "cannot use --device %s: %s: %s", choice.name, *why_no_gpu,
                 program->why_no_cuda ? program->why_no_cuda : "it was built for the CPU alone");
    return NULL;
}

Device *device_open(const DlcProgram *program, DeviceChoice choice, Error *error) {
    if (strcmp(choice.name, "cpu") == 0)
        return host_device_open(program, choice.group, error);
    const char *why_no_gpu = NULL;
    Device *device = open_gpu(program, choice, &why_no_gpu, error);
    if (!why_no_gpu || strcmp(choice.name, "auto") != 0)
        return device;
    if ((device = host_device_open(program, choice.group, error)))
        device->why_no_gpu = why_no_gpu;
    return device;
}

// Zeroed memory that starts on a huge page. The kernel may use those where the plan wants them.
static bool map_host_memory(Device *device, int64_t bytes, Error *error) {
    device->mapping_bytes = bytes + HUGE_PAGE_BYTES;
    char *mapping = mmap(NULL, device->mapping_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return FAIL_ERRNO(error, "cannot take %s of memory", describe_bytes(bytes).text);
    device->mapping = mapping;
    device->bases[SIDE_HOST] = mapping + (-(uintptr_t)mapping % HUGE_PAGE_BYTES);
    int64_t start = ROUND_UP(device->plan.huge_start, HUGE_PAGE_BYTES);
    if (start < device->plan.huge_end)
        madvise(device->bases[SIDE_HOST] + start, device->plan.huge_end - start, MADV_HUGEPAGE);
    return true;
}

bool device_start(Device *device, MemoryPlan *plan, Error *error) {
    device->plan = *plan;
    *plan = (MemoryPlan){0};
    const SidePlan *host = &device->plan.sides[SIDE_HOST];
    if (!plan_verify(&device->plan, error) || !map_host_memory(device, host->bytes, error) ||
        !holdings_open(device, error))
        return false;
    int64_t variables = device->program->sizes.variable_count;
    if (!(device->sizes = allocate(variables, sizeof(int64_t), error)) ||
        !(device->whole_sizes = allocate(variables, sizeof(int64_t), error)))
        return false;
    int threads = device->plan.request.threads;
    device->cpu = cpu_open(threads, device->bases[SIDE_HOST] + host->scratch,
                           ROUND_UP(device->program->thread_scratch_bytes, DLC_ALIGNMENT));
    if (!device->cpu)
        return FAIL_ERRNO(error, "cannot start %d threads", threads);
    return device->methods->start(device, error);
}

// What `batch` counts in the launches that work for all ranks: see exchange.h.
static int64_t whole_rows_in(const Device *device, const DeviceRun *run) {
    int64_t traits = device_entry(device, run->entry)->traits;
    if (traits & (DLC_ENTRY_SHARED | DLC_ENTRY_UPDATES))
        return run->whole_rows;
    return traits & DLC_ENTRY_IN_LOCKSTEP ? plan_rows_in(&device->plan.request, run->entry, true) : run->rows;
}

bool device_run(Device *device, const DeviceRun *run, Error *error) {
    const DlcSizes *sizes = &device->program->sizes;
    dlc_sizes_fill(sizes, run->rows, run->declared, device->sizes);
    dlc_sizes_fill(sizes, whole_rows_in(device, run), run->declared, device->whole_sizes);
    return device->methods->run(device, run, error);
}

int64_t device_buffer_bytes(const Device *device, const DlcBuffer *buffer) {
    return dlc_size(buffer->bytes, buffer->whole ? device->whole_sizes : device->sizes);
}

void device_close(Device *device) {
    if (!device)
        return;
    Device shared = *device;
    device->methods->close(device);
    if (shared.cpu)
        cpu_close(shared.cpu);
    holdings_close(&shared);
    if (shared.mapping)
        munmap(shared.mapping, shared.mapping_bytes);
    plan_free(&shared.plan);
    free(shared.promised);
    free(shared.sizes);
    free(shared.whole_sizes);
}
