// The CPU as a device. Its runs are synchronous, and its kernels read the caller's inputs where they lie.
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/macros.h"
#include "runtime/device/collectives.h"
#include "runtime/device/device.h"
#include "runtime/device/holdings.h"
#include "runtime/device/repeats.h"

enum { FLOAT_BYTES = sizeof(float) };

typedef struct {
    Device base;
    Group *group;
    void **addresses[DLC_MAX_ENTRIES]; // by buffer
    uint8_t *skipped[DLC_MAX_ENTRIES]; // by launch
    int64_t *input_buffers[DLC_MAX_ENTRIES], input_counts[DLC_MAX_ENTRIES];
    const DeviceRun *current;
    double launch_start;
} HostDevice;

static char *at_offset(const Device *device, int64_t offset) {
    return device->bases[SIDE_HOST] + offset;
}

static char *kept_memory(const Device *device, int entry) {
    int64_t offset = device->plan.entries[entry].kept;
    return offset ? at_offset(device, offset) : NULL;
}

// A state that has no room for floats gets no first value.
static void skip_first_values(const Device *device, const DlcEntry *entry, uint8_t *skipped) {
    for (int64_t number = 0; number < entry->launch_count; number++)
        for (int64_t i = 0; i < entry->launches[number].binding_count; i++) {
            const DlcBuffer *buffer = &entry->buffers[entry->launches[number].bindings[i].buffer];
            skipped[number] |=
                buffer->kind == DLC_BUFFER_STATE && device->plan.reservations[buffer->index] == RESERVED_FOR_COMPACT;
        }
}

static bool host_start(Device *device, Error *error) {
    HostDevice *host = (HostDevice *)device;
    FOR_BITS (id, device->plan.request.wanted) {
        const DlcEntry *entry = device_entry(device, id);
        if (!(host->addresses[id] = allocate(entry->buffer_count, sizeof(void *), error)) ||
            !(host->input_buffers[id] = allocate(device->program->input_count, sizeof(int64_t), error)) ||
            !(host->skipped[id] = allocate(entry->launch_count, 1, error)))
            return false;
        if (entry->task == DLC_TASK_INIT)
            skip_first_values(device, entry, host->skipped[id]);
        plan_addresses(&device->plan, id, 0, device->bases, host->addresses[id]);
        for (int64_t i = 0; i < entry->buffer_count; i++) {
            if (entry->buffers[i].kind == DLC_BUFFER_INPUT)
                host->input_buffers[id][host->input_counts[id]++] = i;
            if (kept_memory(device, id) && entry->steady.buffers[i] != DLC_NOT_KEPT)
                host->addresses[id][i] = kept_memory(device, id) + entry->steady.buffers[i];
        }
    }
    return true;
}

static bool host_write_state(Device *device, int64_t state, int64_t offset, const void *source, int64_t bytes,
                             Error *error) {
    device->prepared = 0;
    if (device->holdings[state].storage)
        return write_compact_state(device, state, offset / FLOAT_BYTES, source, bytes / FLOAT_BYTES, error);
    memcpy(at_offset(device, device->plan.sides[SIDE_HOST].states[state] + offset), source, bytes);
    return true;
}

static bool host_read_state(Device *device, int64_t state, int64_t offset, void *target, int64_t bytes,
                            UNUSED Error *error) {
    if (holdings_in_use(device)[state].storage)
        read_compact_state(device, state, offset / FLOAT_BYTES, target, bytes / FLOAT_BYTES);
    else
        memcpy(target, at_offset(device, device->plan.sides[SIDE_HOST].states[state] + offset), bytes);
    return true;
}

static bool host_copy_state(Device *device, int64_t target, int64_t offset, int64_t source, int64_t bytes,
                            Error *error) {
    return host_write_state(device, target, offset, at_offset(device, device->plan.sides[SIDE_HOST].states[source]),
                            bytes, error);
}

static bool host_write_flags(Device *device, const float *flags, UNUSED Error *error) {
    memcpy(at_offset(device, device->plan.sides[SIDE_HOST].flags), flags, device->program->flag_count * sizeof *flags);
    return true;
}

static void tell_observer(DlcFrame *frame, int64_t launch) {
    HostDevice *host = frame->observer;
    const DeviceRun *run = host->current;
    double seconds = launch < 0 ? 0 : clock_seconds() - host->launch_start;
    run->observer->after_launch(run->observer, run->entry, launch, seconds);
    host->launch_start = clock_seconds();
}

static void bind_inputs(HostDevice *host, const DeviceRun *run) {
    for (int64_t i = 0; i < host->input_counts[run->entry]; i++) {
        int64_t number = host->input_buffers[run->entry][i];
        const DlcBuffer *buffer = &host->base.code->entries[run->entry].buffers[number];
        void **address = &host->addresses[run->entry][number];
        if (host->base.plan.request.input_slots)
            memcpy(*address, run->inputs[buffer->index], dlc_size(buffer->bytes, host->base.sizes));
        else
            *address = run->inputs[buffer->index];
    }
}

static bool host_run(Device *device, const DeviceRun *run, UNUSED Error *error) {
    HostDevice *host = (HostDevice *)device;
    const SidePlan *layout = &device->plan.sides[SIDE_HOST];
    const DlcEntry *entry = device_entry(device, run->entry);
    for (int64_t state = 0; entry->task == DLC_TASK_INIT && state < device->program->state_count; state++)
        device_choose_storage(device, state, false);
    bool is_prepared = HAS_BIT(device->prepared, run->entry);
    SizeTables tables = device_size_tables(device);
    DlcFrame frame = {.entry = entry,
                      .sizes = device->sizes,
                      .addresses = host->addresses[run->entry],
                      .holdings = holdings_in_use(device),
                      .skipped = is_prepared ? entry->steady.skipped : host->skipped[run->entry],
                      .kept = kept_memory(device, run->entry),
                      .kept_bytes = device->plan.entries[run->entry].kept_bytes,
                      .is_prepared = is_prepared,
                      .cpu = device->cpu,
                      .whole_sizes = device->whole_sizes,
                      .exchange = exchange_through_group,
                      .group = device->is_alone ? NULL : host->group,
                      .tables = &tables};
    bind_inputs(host, run);
    memcpy(at_offset(device, layout->control), run->record->control, sizeof run->record->control);
    host->current = run;
    if (run->observer) {
        frame.after_launch = tell_observer;
        frame.observer = host;
        tell_observer(&frame, -1);
    }
    entry->run(&frame);
    host->current = NULL;
    bool changes_weights = entry->task == DLC_TASK_INIT || entry->task == DLC_TASK_TRAIN;
    if (changes_weights)
        device->prepared = 0;
    else if (frame.kept)
        device->prepared |= BIT(run->entry);
    memcpy(&run->record->fault, at_offset(device, layout->fault), sizeof(DlcFault));
    for (int64_t i = 0; i < entry->result_count; i++)
        if (entry->results[i].role == DLC_RESULT_LOSS)
            memcpy(&run->record->loss, frame.addresses[entry->results[i].buffer], sizeof(float));
    return true;
}

static bool host_wait(UNUSED Device *device, UNUSED Error *error) {
    return true;
}

static bool host_clear_fault(Device *device, UNUSED Error *error) {
    memset(at_offset(device, device->plan.sides[SIDE_HOST].fault), 0, sizeof(DlcFault));
    return true;
}

static const void *host_result(Device *device, int entry, int64_t result, UNUSED Error *error) {
    return ((HostDevice *)device)->addresses[entry][device->code->entries[entry].results[result].buffer];
}

static char *running_buffer(Device *device, int64_t buffer) {
    HostDevice *host = (HostDevice *)device;
    return host->addresses[host->current->entry][buffer];
}

static bool host_clear_buffer(Device *device, int64_t buffer, int64_t bytes, UNUSED Error *error) {
    memset(running_buffer(device, buffer), 0, bytes);
    return true;
}

static bool host_read_buffer(Device *device, int64_t buffer, int64_t offset, void *target, int64_t bytes,
                             Error *error) {
    const DlcBuffer *described = &device_entry(device, ((HostDevice *)device)->current->entry)->buffers[buffer];
    if (described->kind == DLC_BUFFER_STATE && holdings_in_use(device)[described->index].storage)
        return host_read_state(device, described->index, offset, target, bytes, error);
    memcpy(target, running_buffer(device, buffer) + offset, bytes);
    return true;
}

static void host_close(Device *device) {
    HostDevice *host = (HostDevice *)device;
    for (int id = 0; id < DLC_MAX_ENTRIES; id++) {
        free(host->addresses[id]);
        free(host->skipped[id]);
        free(host->input_buffers[id]);
    }
    free(host);
}

static const DeviceMethods HOST_METHODS = {
    .start = host_start,
    .write_state = host_write_state,
    .read_state = host_read_state,
    .copy_state = host_copy_state,
    .write_flags = host_write_flags,
    .run = host_run,
    .wait = host_wait,
    .clear_fault = host_clear_fault,
    .result = host_result,
    .clear_buffer = host_clear_buffer,
    .read_buffer = host_read_buffer,
    .close = host_close,
};

Device *host_device_open(const DlcProgram *program, Group *group, Error *error) {
    HostDevice *host = allocate(1, sizeof *host, error);
    if (!host)
        return NULL;
    host->base = (Device){.methods = &HOST_METHODS, .program = program, .code = &program->cpu};
    host->group = group;
    snprintf(host->base.name, sizeof host->base.name, "cpu (%s)", program->cpu_name);
    return &host->base;
}
