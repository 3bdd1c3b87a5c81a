// One run of an entry: the batch goes up, the host code walks the launches, and the loss and the fault come back.
#include "common/base/clock.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/launch/ranks.h"
#include "runtime/device/repeats.h"

#include <string.h>

bool cuda_wait(Device *base, Error *error) {
    CudaDevice *device = (CudaDevice *)base;
    for (int slot = 0; slot < BATCH_SLOTS; slot++)
        device->slots[slot].is_pending = false;
    return gpu_enter(&device->gpu, error) && gpu_wait(&device->gpu, error) && ranks_read_times(&device->gpu, error);
}

// ---- Inputs ----

// The host holds back here only if it is so far ahead that every slot is in use, so the GPU is never left idle.
static bool take_slot(CudaDevice *device, const DlcEntry *entry, Error *error) {
    const Gpu *gpu = &device->gpu;
    bool is_captured_by_all = gpu->ranks && (entry->traits & DLC_ENTRY_SHARED) && !only_combines(entry);
    device->slot = (int)((is_captured_by_all ? device->shared_steps : device->slot + 1) % BATCH_SLOTS);
    const Slot *slot = &device->slots[device->slot];
    return !slot->is_pending || (gpu_wait_for(gpu, slot->uploaded, error) &&
                                 DRIVER(&gpu->cuda, error, cuStreamWaitEvent, gpu->upload_stream, slot->consumed, 0));
}

static bool send_input(const CudaDevice *device, const DeviceRun *run, int64_t number, Error *error) {
    const DlcBuffer *buffer = &device->base.code->entries[run->entry].buffers[number];
    int64_t bytes = dlc_size(buffer->bytes, device->base.sizes);
    char *pinned =
        side_address(device, SIDE_HOST, device->base.plan.sides[SIDE_HOST].inputs[device->slot][buffer->index]);
    memcpy(pinned, run->inputs[buffer->index], bytes);
    CUdeviceptr target = (CUdeviceptr)device->addresses[run->entry][device->slot][number];
    return !buffer->on_gpu ||
           DRIVER(&device->gpu.cuda, error, cuMemcpyHtoDAsync, target, pinned, bytes, device->gpu.upload_stream);
}

static bool send_batch(CudaDevice *device, const DeviceRun *run, Error *error) {
    const DlcEntry *entry = &device->base.code->entries[run->entry];
    const Gpu *gpu = &device->gpu;
    // An input that both sides read is listed twice. The host's turn comes first, before any upload reads that memory.
    for (int on_gpu = 0; on_gpu <= 1; on_gpu++)
        for (int64_t i = 0; i < entry->buffer_count; i++)
            if (entry->buffers[i].kind == DLC_BUFFER_INPUT && entry->buffers[i].on_gpu == on_gpu &&
                !send_input(device, run, i, error))
                return false;
    Slot *slot = &device->slots[device->slot];
    slot->is_pending = true;
    const SidePlan *sides = device->base.plan.sides;
    memcpy(side_address(device, SIDE_HOST, sides[SIDE_HOST].control), run->record->control,
           sizeof run->record->control);
    return DRIVER(&gpu->cuda, error, cuEventRecord, slot->uploaded, gpu->upload_stream) &&
           gpu_upload(gpu, side_address(device, SIDE_GPU, sides[SIDE_GPU].control), run->record->control,
                      sizeof run->record->control, error) &&
           DRIVER(&gpu->cuda, error, cuStreamWaitEvent, gpu->stream, slot->uploaded, 0);
}

// ---- Faults. Each side has a record, and a fault on either must stop the updates on both. ----

static DlcFault *host_fault(const CudaDevice *device) {
    return (DlcFault *)side_address(device, SIDE_HOST, device->base.plan.sides[SIDE_HOST].fault);
}

static bool fetch_fault(const CudaDevice *device) {
    const Launcher *launcher = &device->launcher;
    return gpu_download(&device->gpu, &device->run->record->fault, launcher->fault, sizeof(DlcFault), launcher->error);
}

static bool hand_over_to_host(CudaDevice *device) {
    if (!fetch_fault(device) || !gpu_wait(&device->gpu, device->launcher.error))
        return false;
    if (!host_fault(device)->site_plus_one)
        *host_fault(device) = device->run->record->fault;
    return true;
}

static bool hand_over_to_gpu(const CudaDevice *device) {
    const Launcher *launcher = &device->launcher;
    return !host_fault(device)->site_plus_one ||
           gpu_upload(&device->gpu, launcher->fault, host_fault(device), sizeof(DlcFault), launcher->error);
}

// ---- Launches ----

static GraphCache *graphs_of(CudaDevice *device, const DlcEntry *entry) {
    return entry->traits & DLC_ENTRY_SHARED ? &device->shared_graphs : &device->graphs;
}

// Ranks come to these runs with graphs of their own behind them, or with different sizes, so they cannot capture alike.
static bool exchanges_directly(const DlcEntry *entry) {
    return only_combines(entry) || (entry->traits & DLC_ENTRY_IN_LOCKSTEP);
}

static bool run_region(CudaDevice *device, DlcFrame *frame, int64_t first) {
    const DlcEntry *entry = frame->entry;
    int64_t end = first;
    while (end < entry->launch_count && !is_host_launch(entry, end))
        end++;
    frame->queued_end = end;
    // A graph would not pay for what runs once.
    if (entry->task == DLC_TASK_INIT || exchanges_directly(entry) || device->base.never_captures)
        return launch_directly(&device->launcher, first, end);
    return launch_region(graphs_of(device, entry), &device->launcher, device->slot, first, end);
}

static bool run_timed(CudaDevice *device, int64_t launch) {
    const Gpu *gpu = &device->gpu;
    Error *error = device->launcher.error;
    return DRIVER(&gpu->cuda, error, cuEventRecord, device->launch_start, gpu->stream) &&
           launch_on_gpu(&device->launcher, launch) && ranks_join(gpu, error) &&
           DRIVER(&gpu->cuda, error, cuEventRecord, device->launch_end, gpu->stream);
}

// The first launch of a region queues all of it.
void dlc_cuda_launch(DlcFrame *frame, int64_t launch) {
    CudaDevice *device = frame->cuda;
    if (launch < frame->queued_end || device->has_failed)
        return;
    bool is_observed = device->run->observer, is_synchronous = is_observed || device->uses_host[device->run->entry];
    device->has_failed = !hand_over_to_gpu(device) ||
                         !(is_observed ? run_timed(device, launch) : run_region(device, frame, launch)) ||
                         (is_synchronous && !hand_over_to_host(device));
    // Launches on the host that follow have no good inputs, and must change no state.
    if (device->has_failed)
        host_fault(device)->site_plus_one = 1;
    if (frame->after_launch)
        frame->after_launch(frame, launch);
}

static void tell_observer(DlcFrame *frame, int64_t launch) {
    CudaDevice *device = frame->cuda;
    const DeviceRun *run = device->run;
    double seconds = launch < 0 ? 0 : clock_seconds() - device->host_launch_start;
    if (launch >= 0 && !device->has_failed && !is_host_launch(frame->entry, launch)) {
        float milliseconds = 0;
        device->has_failed = !DRIVER(&device->gpu.cuda, device->launcher.error, cuEventElapsedTime, &milliseconds,
                                     device->launch_start, device->launch_end);
        seconds = milliseconds / 1e3;
    }
    if (!device->has_failed)
        run->observer->after_launch(run->observer, run->entry, launch, seconds);
    device->host_launch_start = clock_seconds();
}

// ---- The run ----

static bool fill_record(CudaDevice *device, const DlcFrame *frame, Error *error) {
    const DlcEntry *entry = frame->entry;
    RunRecord *record = device->run->record;
    for (const DlcResult *result = entry->results; result && result < entry->results + entry->result_count; result++) {
        // A fault that the host knows of ends the run, maybe before there is a loss.
        if (result->role != DLC_RESULT_LOSS || host_fault(device)->site_plus_one)
            continue;
        const void *loss = frame->addresses[result->buffer];
        if (!entry->buffers[result->buffer].on_gpu)
            memcpy(&record->loss, loss, sizeof record->loss);
        else if (!gpu_download(&device->gpu, &record->loss, loss, sizeof record->loss, error))
            return false;
    }
    return hand_over_to_gpu(device) && fetch_fault(device) &&
           DRIVER(&device->gpu.cuda, error, cuEventRecord, device->slots[device->slot].consumed, device->gpu.stream);
}

// Ranks capture their micro-batches whenever each needs it, so they meet on both sides of the collectives in between.
static bool meet_if_direct(const CudaDevice *device, const DlcEntry *entry, Error *error) {
    return !device->gpu.ranks || device->base.is_alone || !exchanges_directly(entry) || ranks_meet(&device->gpu, error);
}

// Around each run of a step that ranks share.
static bool begin_shared_run(CudaDevice *device, Error *error) {
    if (!device->is_in_shared_step && !ranks_begin_step(&device->gpu, (int)(device->shared_steps % BATCH_SLOTS), error))
        return false;
    device->is_in_shared_step = true;
    return true;
}

static bool end_shared_run(CudaDevice *device, const DlcEntry *entry, Error *error) {
    if (!(entry->traits & DLC_ENTRY_UPDATES))
        return true;
    device->is_in_shared_step = false;
    device->shared_steps++;
    return ranks_end_step(&device->gpu, error);
}

bool cuda_run(Device *base, const DeviceRun *run, Error *error) {
    CudaDevice *device = (CudaDevice *)base;
    const DlcEntry *entry = device_entry(base, run->entry);
    bool is_shared = device->gpu.ranks && entry->task == DLC_TASK_TRAIN;
    if (!gpu_enter(&device->gpu, error) || !take_slot(device, entry, error) || !send_batch(device, run, error))
        return false;
    SizeTables tables = device_size_tables(base);
    DlcFrame frame = {
        .entry = entry,
        .sizes = base->sizes,
        .addresses = device->addresses[run->entry][device->slot],
        .cpu = base->cpu,
        .cuda = device,
        .after_launch = run->observer ? tell_observer : NULL,
        .whole_sizes = base->whole_sizes,
        .exchange = dlc_cuda_launch,
        .group = base->is_alone ? NULL : device->group,
        .tables = &tables,
    };
    device->run = run;
    device->launcher = (Launcher){&device->gpu,
                                  &frame,
                                  side_address(device, SIDE_GPU, base->plan.sides[SIDE_GPU].fault),
                                  error,
                                  frame.sizes,
                                  frame.whole_sizes,
                                  base->program->sizes.variable_count,
                                  .barred = device->check.barred[run->entry]};
    bool will_capture = graph_cache_would_add(graphs_of(device, entry), &device->launcher, device->slot);

    // The host's launches must know of a fault in any earlier run.
    bool needs_host = device->uses_host[run->entry] || run->observer;
    bool has_begun = self_check_run(device, run->entry, will_capture) &&
                     (!is_shared || begin_shared_run(device, error)) && meet_if_direct(device, entry, error) &&
                     (!needs_host || hand_over_to_host(device));
    device->has_failed = !has_begun;
    if (run->observer)
        tell_observer(&frame, -1);
    if (!device->has_failed)
        frame.entry->run(&frame);
    bool ok = !device->has_failed && fill_record(device, &frame, error) && meet_if_direct(device, entry, error) &&
              (!is_shared || end_shared_run(device, entry, error));
    device->run = NULL;
    device->launcher = (Launcher){0};
    return ok;
}
