#include "runtime/cuda/counts.h"

#include "common/macros.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/launch/attention.h"
#include "runtime/cuda/launch/convolution.h"
#include "runtime/cuda/launch/product.h"

#include <stdlib.h>

static GpuCounts count_kernel(const CountedLaunch *counted) {
    return (GpuCounts){.launches = 1, .bytes_moved = dlc_poly(&counted->launch->bytes, counted->sizes)};
}

// Every pass but the last writes the 8-byte items, and every pass but the first reads them.
static GpuCounts count_sort(const CountedLaunch *counted, const DlcSort *sort) {
    GpuCounts counts = count_kernel(counted);
    int64_t length = dlc_size(sort->length, counted->sizes), keys = dlc_size(sort->rows, counted->sizes) * length;
    for (int64_t run = sort->tile; run < length; run *= 2) {
        counts.launches++;
        counts.bytes_moved += 2 * keys * (int64_t)sizeof(uint64_t);
    }
    return counts;
}

static GpuCounts count_launch(const CountedLaunch *counted) {
    const DlcCudaLaunch *code = counted->launch->kernel;
    switch ((DlcCudaLaunchKind)code->kind) {
    case DLC_CUDA_GRID:
    case DLC_CUDA_BUNDLE: return count_kernel(counted);
    case DLC_CUDA_PRODUCT: return count_product(counted, code->detail);
    case DLC_CUDA_CONVOLUTION: return count_convolution(counted, code->detail);
    case DLC_CUDA_ATTENTION: return count_attention(counted, code->detail);
    case DLC_CUDA_SORT: return count_sort(counted, code->detail);
    case DLC_CUDA_TRANSFER: break;
    }
    return (GpuCounts){0};
}

static int64_t times_run(const DlcEntry *entry, int64_t launch, const int64_t *sizes) {
    int64_t times = 1;
    for (int64_t i = 0; i < entry->repeat_count; i++)
        if (entry->repeats[i].first <= launch && launch < entry->repeats[i].end)
            times *= dlc_size(entry->repeats[i].steps, sizes);
    return times;
}

typedef struct {
    const PlanRequest *request;
    const Gpu *gpu;
    int64_t *own_sizes, *whole_sizes;
    GpuCounts total;
} Counter;

static void count_run(Counter *counter, int id, int64_t rows) {
    const DlcProgram *program = counter->request->program;
    const DlcEntry *entry = &counter->request->code->entries[id];
    dlc_sizes_fill(&program->sizes, rows, NULL, counter->own_sizes);
    dlc_sizes_fill(&program->sizes, plan_rows_in(counter->request, id, true), NULL, counter->whole_sizes);
    for (int64_t i = 0; i < entry->launch_count; i++) {
        const DlcLaunch *launch = &entry->launches[i];
        if (launch->exchange || is_host_launch(entry, i))
            continue;
        const int64_t *sizes = launch->whole ? counter->whole_sizes : counter->own_sizes;
        GpuCounts once = count_launch(
            &(CountedLaunch){program->cuda, counter->gpu->uses_tf32, counter->gpu->fast_paths, launch, sizes});
        int64_t times = times_run(entry, i, sizes);
        counter->total.launches += times * once.launches;
        counter->total.bytes_moved += times * once.bytes_moved;
        counter->total.flops += times * once.flops;
        counter->total.tensor_core_flops += times * once.tensor_core_flops;
    }
}

bool cuda_count_step(const Device *device, const PlanRequest *request, GpuCounts *counts, Error *error) {
    int64_t variable_count = request->program->sizes.variable_count;
    int64_t *tables = allocate(2 * variable_count, sizeof *tables, error);
    if (!tables)
        return false;
    Counter counter = {request, &((const CudaDevice *)device)->gpu, .own_sizes = tables,
                       .whole_sizes = tables + variable_count};
    int64_t share = CEIL_DIV(request->batch_size, request->ranks);
    for (int64_t i = 0; i < request->way->entry_count; i++) {
        int id = (int)request->way->entries[i];
        int64_t rows = plan_rows_in(request, id, false);
        if (!(request->code->entries[id].traits & DLC_ENTRY_ON_PARTS)) {
            count_run(&counter, id, rows);
            continue;
        }
        for (int64_t done = 0; done < share; done += rows)
            count_run(&counter, id, MIN(rows, share - done));
    }
    *counts = counter.total;
    free(tables);
    return true;
}
