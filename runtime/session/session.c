#include "runtime/session/session.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/tensor.h"
#include "common/macros.h"
#include "runtime/cpu/cpu.h"
#include "runtime/ranks/group.h"
#include "runtime/session/sizing.h"

enum {
    UPDATING_PHASES =
        BIT(DLC_PHASE_TRAIN) | BIT(DLC_PHASE_SHARD) | BIT(DLC_PHASE_UPDATE) | BIT(DLC_PHASE_SPARSE_UPDATE),
    PART_PHASES = BIT(DLC_PHASE_TOTAL) | BIT(DLC_PHASE_ACCUMULATE) | BIT(DLC_PHASE_SPARSE_ACCUMULATE),
};

Session *session_open(const DlcProgram *program, SessionOptions options, Error *error) {
    Session *session = allocate(1, sizeof *session, error);
    if (!session)
        return NULL;
    if (!options.threads)
        options.threads = cpu_default_threads();
    *session = (Session){
        .program = program, .options = options, .ranks = group_size(options.device.group), .flags_changed = true};
    if (!(session->labels = label_maps_new()))
        error_format(error, "out of memory");
    else if ((session->flags = allocate(program->flag_count, sizeof(float), error)) &&
             (session->part_inputs = allocate(program->input_count, sizeof(void *), error)))
        session->device = device_open(program, options.device, error);
    if (!session->device) {
        session_close(session);
        return NULL;
    }
    for (int64_t i = 0; i < program->flag_count; i++)
        session->flags[i] = (float)program->flags[i].value;
    return session;
}

void session_close(Session *session) {
    if (!session)
        return;
    device_close(session->device);
    plan_free(&session->plan);
    if (session->labels)
        label_maps_free(session->labels);
    free(session->flags);
    free(session->part_inputs);
    free(session);
}

DlcPhaseId task_phase(const DlcProgram *program, Task task) {
    switch (task) {
    case TASK_INITIALIZE: return DLC_PHASE_INIT;
    case TASK_TRAIN: return DLC_PHASE_TRAIN;
    case TASK_PREDICT: return DLC_PHASE_PREDICT;
    default: return task == TASK_VALIDATE && program->cpu[DLC_PHASE_VALIDATE].run ? DLC_PHASE_VALIDATE : DLC_PHASE_EVAL;
    }
}

bool tasks_use_input(const DlcProgram *program, unsigned tasks, int64_t input) {
    FOR_BITS (task, tasks) {
        const DlcPhase *phase = &program->cpu[task_phase(program, BIT(task))];
        for (int64_t i = 0; i < phase->buffer_count; i++)
            if (phase->buffers[i].kind == DLC_BUFFER_INPUT && phase->buffers[i].index == input)
                return true;
    }
    return false;
}

bool session_plan(Session *session, Workload workload, Error *error) {
    session->workload = workload;
    plan_free(&session->plan);
    if (!plan_workload(session, &workload, &session->plan, error))
        return false;
    session->rows = session->plan.request.rows;
    return check_fits(session, &workload, &session->plan, error);
}

bool session_holds(const Session *session, int64_t state) {
    const SidePlan *sides = session->device->plan.sides;
    return sides[SIDE_HOST].states[state] != PLAN_ABSENT || sides[SIDE_GPU].states[state] != PLAN_ABSENT;
}

bool session_start(Session *session, Error *error) {
    return device_start(session->device, &session->plan, error);
}

bool session_set_flag(Session *session, const char *name, double value, Error *error) {
    const DlcProgram *program = session->program;
    for (int64_t i = 0; i < program->flag_count; i++) {
        if (strcmp(program->flags[i].name, name) == 0) {
            session->flags[i] = (float)value;
            session->flags_changed = true;
            return true;
        }
    }
    error_format_usage(error, "the program has no flag called '%s'; %s", name,
                       program->flag_count ? "its flags are" : "it has no flags");
    for (int64_t i = 0; i < program->flag_count; i++)
        error_append(error, "%s %s", i ? "," : "", program->flags[i].name);
    return false;
}

void session_control(const Session *session, int32_t control[DLC_CONTROL_COUNT], int64_t first_row, int64_t rows) {
    control[DLC_CONTROL_STEP] = (int32_t)session->step;
    control[DLC_CONTROL_SEED_LOW] = (int32_t)(uint32_t)session->seed;
    control[DLC_CONTROL_SEED_HIGH] = (int32_t)(uint32_t)(session->seed >> 32);
    control[DLC_CONTROL_FIRST_ROW] = (int32_t)first_row;
    control[DLC_CONTROL_WHOLE_ROWS] = (int32_t)rows;
    Share share = group_share(rows, group_rank(session->options.device.group), session->ranks);
    control[DLC_CONTROL_SHARD_START] = share.rows ? (int32_t)share.first : 0;
    control[DLC_CONTROL_SHARD_ROWS] = (int32_t)share.rows;
}

bool fail_with_fault(const DlcProgram *program, DlcFault fault, Error *error) {
    const DlcSite *site = &program->sites[fault.site_plus_one - 1];
    const char *before = site->before ? site->before : "", *after = site->after ? site->after : "";
    error_format(error, "%s%s%.15g%s%s", before, *before ? " " : "", isnan(fault.value) ? NAN : fault.value,
                 *after && !strchr(",;:", *after) ? " " : "", after);
    return site->at.file ? FAIL_WITHIN(error, "%s:%lld: ", site->at.file, (long long)site->at.line) : false;
}

static RunRecord *records_of(const Session *session) {
    return (RunRecord *)(session->device->bases[SIDE_HOST] + session->device->plan.records);
}

// Takes in one finished run. A bad index or label comes before the loss, which it may have spoiled.
static bool settle_run(Session *session, const PendingRun *run, const RunRecord *record, Error *error) {
    const DlcFault *fault = &record->fault;
    bool bad_value = fault->site_plus_one && session->program->sites[fault->site_plus_one - 1].kind == DLC_FAULT_VALUE;
    bool bad_loss = run->loss_rows && !isfinite(record->loss);
    if (!fault->site_plus_one && !bad_loss) {
        session->loss_sum += run->loss_rows ? (double)record->loss * (double)run->loss_rows : 0;
        session->loss_rows += run->loss_rows;
        return true;
    }
    session->fault = *fault;
    session->saw_non_finite = !bad_value;
    if (bad_loss && !bad_value)
        error_format(error, "the loss is not finite (%s)", isnan(record->loss) ? "NaN" : "infinity");
    else
        fail_with_fault(session->program, *fault, error);
    if (run->is_training) {
        error_append(error, ", at step %lld", (long long)run->step + 1);
        session->step = run->step;
        session->is_spoiled = true;
    }
    return false;
}

bool session_settle(Session *session, Error *error) {
    Device *device = session->device;
    int count = session->pending_count;
    session->pending_count = 0;
    if (count && !device->methods->wait(device, error))
        return false;
    for (int i = 0; i < count; i++) {
        if (!settle_run(session, &session->pending[i], &records_of(session)[i], error)) {
            Error ignored; // the first failure is the one to report
            device->methods->clear_fault(device, &ignored);
            return false;
        }
    }
    return true;
}

// Gives the run a record, and starts it.
static bool submit(Session *session, DeviceRun run, int64_t first_row, int64_t whole_rows, Error *error) {
    Device *device = session->device;
    if (!HAS_BIT(device->plan.request.wanted, run.phase))
        return FAIL(error, "the program cannot do that, or no memory was planned for it");
    if (session->pending_count == MAX_PENDING_RUNS && !session_settle(session, error))
        return false;
    if (session->flags_changed && !device->methods->write_flags(device, session->flags, error))
        return false;
    session->flags_changed = false;
    bool updates = HAS_BIT(UPDATING_PHASES, run.phase);
    session->pending[session->pending_count] = (PendingRun){
        .step = session->step,
        .loss_rows = updates ? whole_rows : 0,
        .is_training = updates || HAS_BIT(PART_PHASES, run.phase),
    };
    run.whole_rows = whole_rows;
    run.observer = session->observer;
    run.record = &records_of(session)[session->pending_count++];
    *run.record = (RunRecord){.loss = NAN};
    session_control(session, run.record->control, first_row, whole_rows);
    return device_run(device, &run, error);
}

bool session_initialize(Session *session, Error *error) {
    session->step = 0;
    session->is_spoiled = false;
    if (!session->device->phases[DLC_PHASE_INIT].run)
        return true;
    return submit(session, (DeviceRun){.phase = DLC_PHASE_INIT, .rows = 1}, 0, 1, error) &&
           session_settle(session, error);
}

// Copies the rows that a micro-batch has left for the update to their place among the whole batch's.
static bool keep_rows(Session *session, int64_t first, int64_t rows, Error *error) {
    for (int64_t i = 0; i < session->program->state_count; i++) {
        const DlcState *state = &session->program->states[i];
        if (state->role != DLC_STATE_ACCUMULATOR || state->owner < 0 || !session_holds(session, i))
            continue;
        int64_t row_bytes = dlc_tensor_bytes(&state->tensor);
        if (!session->device->methods->copy_state(session->device, i, first * row_bytes, state->owner, rows * row_bytes,
                                                  error))
            return false;
    }
    return true;
}

static bool run_on_parts(Session *session, DlcPhaseId phase, void *const *inputs, int64_t rows, Error *error) {
    const DlcProgram *program = session->program;
    for (int64_t first = 0; first < rows && session->device->phases[phase].run; first += session->rows) {
        for (int64_t i = 0; i < program->input_count; i++)
            session->part_inputs[i] =
                inputs[i] ? (char *)inputs[i] + first * dlc_tensor_bytes(&program->inputs[i]) : NULL;
        DeviceRun run = {.phase = phase, .rows = MIN(session->rows, rows - first), .inputs = session->part_inputs};
        if (!submit(session, run, first, rows, error) ||
            (phase != DLC_PHASE_TOTAL && !keep_rows(session, first, run.rows, error)))
            return false;
    }
    return true;
}

static bool submit_step(Session *session, void *const *inputs, int64_t rows, Error *error) {
    DeviceRun run = {.phase = plan_gradient_phase(&session->device->plan), .rows = rows, .inputs = inputs};
    if (run.phase == DLC_PHASE_SHARD)
        run.rows = MAX(group_share(rows, group_rank(session->options.device.group), session->ranks).rows, 1);
    if (HAS_BIT(PART_PHASES, run.phase)) {
        if (!run_on_parts(session, DLC_PHASE_TOTAL, inputs, rows, error) ||
            !run_on_parts(session, run.phase, inputs, rows, error))
            return false;
        run.phase = run.phase == DLC_PHASE_ACCUMULATE ? DLC_PHASE_UPDATE : DLC_PHASE_SPARSE_UPDATE;
    }
    return submit(session, run, 0, rows, error);
}

static bool check_rows(int64_t rows, int64_t most, Error *error) {
    return (rows >= 1 && rows <= most) ||
           FAIL(error, "a batch must have from 1 to %lld rows, not %lld", (long long)most, (long long)rows);
}

bool session_train(Session *session, void *const *inputs, int64_t rows, Error *error) {
    if (session->is_spoiled)
        return FAIL(error, "an earlier step failed, so the weights must be initialised, and may then be loaded, again");
    if (session->step >= INT32_MAX)
        return FAIL(error, "a run cannot go beyond %d steps", INT32_MAX);
    if (!check_rows(rows, session->workload.batch_size, error) || !submit_step(session, inputs, rows, error))
        return false;
    session->step++;
    return (session->device->is_asynchronous && !session->observer) || session_settle(session, error);
}

bool session_infer(Session *session, Task task, void *const *inputs, int64_t rows, int64_t first_row,
                   const void **results, Error *error) {
    Device *device = session->device;
    DeviceRun run = {.phase = task_phase(session->program, task), .rows = rows, .inputs = inputs};
    if (!check_rows(rows, session->rows, error) || !session_settle(session, error) ||
        !submit(session, run, first_row, rows, error) || !session_settle(session, error))
        return false;
    const DlcPhase *phase = &device->phases[run.phase];
    for (int64_t i = 0; i < phase->result_count; i++)
        if (!(results[phase->results[i].index] = device->methods->result(device, run.phase, i, error)))
            return false;
    return true;
}
