#include "runtime/session/step.h"

#include <stdlib.h>

#include "common/base/tensor.h"
#include "common/macros.h"
#include "runtime/ranks/group.h"
#include "runtime/session/pieces.h"
#include "runtime/session/run_sizes.h"

// Copies the rows that a micro-batch has left for the update to their place among those of this device.
static bool keep_rows(Session *session, int64_t first, int64_t rows, Error *error) {
    for (int64_t i = 0; i < session->program->state_count; i++) {
        const DlcState *state = &session->program->states[i];
        if (state->role != DLC_STATE_ACCUMULATOR || state->owner < 0 || !session_holds(session, i))
            continue;
        int64_t row_bytes = session_row_bytes(session, &state->tensor);
        if (!session->device->methods->copy_state(session->device, i, first * row_bytes, state->owner, rows * row_bytes,
                                                  error))
            return false;
    }
    return true;
}

// The part stands at `first` among this device's rows, and has the session's sizes.
static bool run_on_part(Session *session, DeviceRun run, Share own, int64_t first, Error *error) {
    bool keeps_rows = device_entry(session->device, run.entry)->traits & DLC_ENTRY_DIFFERENTIATES;
    run.declared = session->sizes.of;
    return session_submit(session, run, own.first + first, error) &&
           (!keeps_rows || keep_rows(session, first, run.rows, error));
}

static bool run_on_micro_batches(Session *session, int entry, StepBatch batch, Share own, Error *error) {
    const DlcProgram *program = session->program;
    for (int64_t first = 0; first < own.rows; first += session->rows) {
        for (int64_t i = 0; i < program->input_count; i++)
            session->part_inputs[i] =
                batch.inputs[i] ? (char *)batch.inputs[i] + first * session_row_bytes(session, &program->inputs[i])
                                : NULL;
        DeviceRun run = {entry, MIN(session->rows, own.rows - first), batch.rows, .inputs = session->part_inputs};
        if (!run_on_part(session, run, own, first, error))
            return false;
    }
    return true;
}

static bool run_on_groups(Session *session, int entry, StepBatch batch, Share own, Error *error) {
    bool ok = true;
    int64_t first = 0;
    for (const RowChoice *group = batch.groups.items; ok && first < own.rows; first += group++->count) {
        DeviceRun run = {entry, group->count, batch.rows, .inputs = packer_pack(batch.packer, group)};
        ok = run_on_part(session, run, own, first, error);
    }
    session->sizes = batch.sizes;
    return ok;
}

static bool clear_state(Device *device, int64_t state, int64_t bytes, Error *error) {
    enum { PIECE_BYTES = 1 << 20 };
    char *zeros = allocate(MIN(PIECE_BYTES, bytes), 1, error);
    bool ok = zeros != NULL;
    for (int64_t done = 0; ok && done < bytes; done += PIECE_BYTES)
        ok = device->methods->write_state(device, state, done, zeros, MIN(PIECE_BYTES, bytes - done), error);
    free(zeros);
    return ok;
}

// On a rank without rows no part starts the sums afresh, so they would stay those of an earlier step.
static bool clear_accumulators(Device *device, int entry, Error *error) {
    const DlcEntry *on_parts = device_entry(device, entry);
    for (const DlcLaunch *launch = on_parts->launches; launch < on_parts->launches + on_parts->launch_count; launch++)
        for (const DlcBinding *bound = launch->bindings; bound < launch->bindings + launch->binding_count; bound++) {
            const DlcBuffer *buffer = &on_parts->buffers[bound->buffer];
            if (bound->written && buffer->kind == DLC_BUFFER_STATE &&
                !clear_state(device, buffer->index, plan_buffer_bytes(&device->plan, entry, bound->buffer), error))
                return false;
        }
    return true;
}

// While other ranks have more parts, and so need this one's pieces, it runs its first row in vain.
static bool run_idle(Session *session, int entry, StepBatch batch, Share own, Error *error) {
    void *const *inputs = batch.packer ? packer_pack(batch.packer, batch.groups.items) : batch.inputs;
    DeviceRun run = {entry, 1, batch.rows, session->sizes.of, inputs, .is_idle = true};
    bool ok = session_submit(session, run, own.rows ? own.first : 0, error);
    session->sizes = batch.sizes;
    return ok;
}

static bool run_on_parts(Session *session, int entry, StepBatch batch, Share own, Error *error) {
    int64_t parts = own.rows && batch.packer ? batch.groups.count : CEIL_DIV(own.rows, session->rows), idle_runs = 0;
    bool ok = count_idle_runs(session, entry, parts, &idle_runs, error) &&
              (own.rows || clear_accumulators(session->device, entry, error)) &&
              (batch.packer ? run_on_groups(session, entry, batch, own, error)
                            : run_on_micro_batches(session, entry, batch, own, error));
    for (int64_t i = 0; ok && i < idle_runs; i++)
        ok = run_idle(session, entry, batch, own, error);
    return ok;
}

static Share own_share(const Session *session, int64_t rows) {
    return group_share(rows, group_rank(session->options.device.group), session->ranks);
}

static bool run_entry(Session *session, int entry, StepBatch batch, Error *error) {
    const DlcEntry *described = device_entry(session->device, entry);
    Share own = own_share(session, batch.rows);
    if (described->traits & DLC_ENTRY_ON_PARTS)
        return run_on_parts(session, entry, batch, own, error);
    int64_t rows = described->traits & DLC_ENTRY_SHARED ? MAX(own.rows, 1) : batch.rows;
    return session_submit(session, (DeviceRun){entry, rows, batch.rows, batch.sizes.of, .inputs = batch.inputs}, 0,
                          error);
}

bool step_take(Session *session, StepBatch batch, Error *error) {
    const PlanRequest *request = &session->device->plan.request;
    const DlcWay *way = batch.packer ? request->grouped_way : request->way;
    if (session->is_spoiled)
        return FAIL(error, "an earlier step failed, so the weights must be initialised, and may then be loaded, again");
    if (session->step >= INT32_MAX)
        return FAIL(error, "a run cannot go beyond %d steps", INT32_MAX);
    if (!session_check_rows(batch.rows, session->workload.batch_size, error))
        return false;
    if (!way)
        return FAIL(error, "the program cannot train, or no memory was planned for it");
    for (int64_t i = 0; i < way->entry_count; i++)
        if (!run_entry(session, (int)way->entries[i], batch, error))
            return false;
    session->step++;
    return (session->device->is_asynchronous && !session->observer) || session_settle(session, error);
}

bool step_rehearse(Session *session, StepBatch batch, Error *error) {
    const DlcWay *way = session->device->plan.request.grouped_way;
    Share own = own_share(session, batch.rows);
    Share all = {.first = own.rows ? own.first : 0, .rows = batch.rows}; // sums begin where this rank's share would
    for (const int64_t *entry = way->entries; entry < way->entries + way->entry_count; entry++)
        if ((device_entry(session->device, (int)*entry)->traits & DLC_ENTRY_ON_PARTS) &&
            !run_on_groups(session, (int)*entry, batch, all, error))
            return false;
    return session_settle(session, error);
}
