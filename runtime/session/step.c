#include "runtime/session/step.h"

#include <stdlib.h>

#include "common/base/tensor.h"
#include "common/macros.h"
#include "runtime/ranks/group.h"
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

// Runs the entry on each micro-batch of this device's rows.
static bool run_on_parts(Session *session, int entry, StepBatch batch, Share own, Error *error) {
    const DlcProgram *program = session->program;
    bool keeps_rows = device_entry(session->device, entry)->traits & DLC_ENTRY_DIFFERENTIATES;
    for (int64_t first = 0; first < own.rows; first += session->rows) {
        for (int64_t i = 0; i < program->input_count; i++)
            session->part_inputs[i] =
                batch.inputs[i] ? (char *)batch.inputs[i] + first * session_row_bytes(session, &program->inputs[i])
                                : NULL;
        int64_t rows = MIN(session->rows, own.rows - first);
        DeviceRun run = {entry, rows, batch.rows, batch.declared, .inputs = session->part_inputs};
        if (!session_submit(session, run, own.first + first, error) ||
            (keeps_rows && !keep_rows(session, first, rows, error)))
            return false;
    }
    return true;
}

// A rank without rows has run no part, so its accumulators still have the sums of an earlier step.
static bool clear_accumulators(Device *device, int entry, Error *error) {
    enum { PIECE_BYTES = 1 << 20 };
    const DlcEntry *combining = device_entry(device, entry);
    char *zeros = allocate(PIECE_BYTES, 1, error);
    bool ok = zeros != NULL;
    for (int64_t i = 0; i < combining->buffer_count; i++) {
        const DlcBuffer *buffer = &combining->buffers[i];
        int64_t bytes = buffer->kind == DLC_BUFFER_STATE ? plan_buffer_bytes(&device->plan, entry, i) : 0;
        for (int64_t done = 0; ok && done < bytes; done += PIECE_BYTES)
            ok =
                device->methods->write_state(device, buffer->index, done, zeros, MIN(PIECE_BYTES, bytes - done), error);
    }
    free(zeros);
    return ok;
}

static bool run_entry(Session *session, int entry, StepBatch batch, Error *error) {
    const DlcEntry *described = device_entry(session->device, entry);
    Share own = group_share(batch.rows, group_rank(session->options.device.group), session->ranks);
    if (described->traits & DLC_ENTRY_ON_PARTS)
        return run_on_parts(session, entry, batch, own, error);
    if (!own.rows && only_combines(described) && !clear_accumulators(session->device, entry, error))
        return false;
    int64_t rows = described->traits & DLC_ENTRY_SHARED ? MAX(own.rows, 1) : batch.rows;
    return session_submit(session, (DeviceRun){entry, rows, batch.rows, batch.declared, .inputs = batch.inputs}, 0,
                          error);
}

bool step_submit(Session *session, StepBatch batch, Error *error) {
    const DlcWay *way = session->device->plan.request.way;
    if (!way)
        return FAIL(error, "the program cannot train, or no memory was planned for it");
    for (int64_t i = 0; i < way->entry_count; i++)
        if (!run_entry(session, (int)way->entries[i], batch, error))
            return false;
    return true;
}
