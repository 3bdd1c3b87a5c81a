#include "runtime/session/step.h"

#include "common/base/tensor.h"
#include "common/macros.h"
#include "runtime/ranks/group.h"
#include "runtime/session/run_sizes.h"

// Copies the rows that a micro-batch has left for the update to their place among the whole batch's.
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

// `whole` is the run that would take all the rows at once.
static bool run_on_parts(Session *session, DeviceRun whole, Error *error) {
    const DlcProgram *program = session->program;
    bool keeps_rows = device_entry(session->device, whole.entry)->traits & DLC_ENTRY_DIFFERENTIATES;
    for (int64_t first = 0; first < whole.rows; first += session->rows) {
        for (int64_t i = 0; i < program->input_count; i++)
            session->part_inputs[i] =
                whole.inputs[i] ? (char *)whole.inputs[i] + first * session_row_bytes(session, &program->inputs[i])
                                : NULL;
        DeviceRun part = whole;
        part.rows = MIN(session->rows, whole.rows - first);
        part.inputs = session->part_inputs;
        if (!session_submit(session, part, first, error) ||
            (keeps_rows && !keep_rows(session, first, part.rows, error)))
            return false;
    }
    return true;
}

static bool run_entry(Session *session, int entry, StepBatch batch, Error *error) {
    DeviceRun run = {entry, batch.rows, batch.rows, batch.declared, .inputs = batch.inputs};
    int64_t traits = device_entry(session->device, entry)->traits;
    if (traits & DLC_ENTRY_SHARED)
        run.rows = MAX(group_share(batch.rows, group_rank(session->options.device.group), session->ranks).rows, 1);
    return traits & DLC_ENTRY_ON_PARTS ? run_on_parts(session, run, error) : session_submit(session, run, 0, error);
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
