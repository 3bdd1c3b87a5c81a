// Launches kernels that are nests of loops, and has what all launches share.
#include "common/macros.h"
#include "runtime/cpu/pool.h"

#include <stdbool.h>

enum {
    SMALLEST_TASK = 4000, // in cycles: less is done before another thread could take it
    TASKS_PER_THREAD = 8, // enough for the others to make up for one that is slow
};

static const void *take_compact_kernel(const DlcFrame *frame, const DlcLaunch *launch, void **arguments) {
    const DlcHolding *holding = &frame->holdings[launch->compact.state];
    int64_t first =
        dlc_binding_offset(&launch->bindings[launch->compact.binding], frame->sizes) / (int64_t)sizeof(float);
    arguments[launch->compact.binding] = (char *)holding->origin + first * dlc_storage_step(holding->storage);
    arguments[launch->binding_count] = (char *)holding->origin;
    return launch->compact.kernel;
}

const void *cpu_begin_launch(const DlcFrame *frame, int64_t number, void **arguments) {
    const DlcLaunch *launch = &frame->entry->launches[number];
    for (int64_t i = 0; i < launch->binding_count; i++) {
        const DlcBinding *binding = &launch->bindings[i];
        arguments[i] = (char *)frame->addresses[binding->buffer] + dlc_binding_offset(binding, frame->sizes);
    }
    bool is_compact = launch->compact.kernel && frame->holdings && frame->holdings[launch->compact.state].storage;
    return is_compact ? take_compact_kernel(frame, launch, arguments) : launch->kernel;
}

void cpu_end_launch(DlcFrame *frame, int64_t launch) {
    if (frame->after_launch)
        frame->after_launch(frame, launch);
}

typedef struct {
    const CpuLoopsKernel *kernel;
    void *const *arguments;
    const int64_t *sizes;
    int64_t units, tasks;
} LoopsJob;

static void run_units(const void *opaque, int64_t task, void *scratch) {
    (void)scratch;
    const LoopsJob *job = opaque;
    job->kernel->run(job->arguments, job->sizes, job->units * task / job->tasks, job->units * (task + 1) / job->tasks);
}

void dlc_cpu_loops(DlcFrame *frame, int64_t launch) {
    void *arguments[CPU_MAX_ARGUMENTS];
    const CpuLoopsKernel *kernel = cpu_begin_launch(frame, launch, arguments);
    const int64_t *sizes = frame->sizes;
    int64_t extent = dlc_size(kernel->extent, sizes), threads = cpu_thread_count(frame->cpu);
    LoopsJob job = {kernel, arguments, sizes, dlc_size(kernel->outer, sizes) * CEIL_DIV(extent, kernel->chunk), 1};
    int64_t worthwhile = MIN(dlc_size(kernel->work, sizes) / SMALLEST_TASK, TASKS_PER_THREAD * threads);
    if (threads > 1 && worthwhile > 1)
        job.tasks = MIN(job.units, worthwhile > threads ? worthwhile / threads * threads : worthwhile);
    cpu_run_tasks(frame->cpu, run_units, &job, job.tasks);
    cpu_end_launch(frame, launch);
}
