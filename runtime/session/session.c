#include "runtime/session/session.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/tensor.h"
#include "common/macros.h"
#include "runtime/cpu/cpu.h"
#include "runtime/ranks/group.h"
#include "runtime/session/pieces.h"
#include "runtime/session/step.h"

Session *session_open(const DlcProgram *program, SessionOptions options, Error *error) {
    Session *session = allocate(1, sizeof *session, error);
    if (!session)
        return NULL;
    if (!options.threads)
        options.threads = cpu_default_threads();
    *session = (Session){.options = options, .ranks = group_size(options.device.group), .flags_changed = true};
    if (!(session->program = program_for_rank(program, group_rank(options.device.group), session->ranks, error))) {
        free(session);
        return NULL;
    }
    if (!(session->labels = label_maps_new()))
        error_out_of_memory(error);
    else if ((session->flags = allocate(program->flag_count, sizeof(float), error)) &&
             (session->variables = allocate(program->sizes.variable_count, sizeof(int64_t), error)) &&
             (session->part_inputs = allocate(program->input_count, sizeof(void *), error)))
        session->device = device_open(session->program, options.device, error);
    if (!session->device) {
        session_close(session);
        return NULL;
    }
    if (!options.memory_limit && session->device->code->memory_limit.is_built_in)
        session->options.memory_limit = session->device->code->memory_limit.bytes;
    for (int64_t i = 0; i < program->flag_count; i++)
        session->flags[i] = (float)program->flags[i].value;
    return session;
}

void session_close(Session *session) {
    if (!session)
        return;
    device_close(session->device);
    plan_free(&session->plan);
    base_free(&session->base);
    label_maps_free(session->labels);
    free(session->flags);
    free(session->variables);
    free(session->part_inputs);
    free((void *)session->program);
    free(session);
}

void session_enter_thread(const Session *session) {
    if (session && session->device->methods->enter_thread)
        session->device->methods->enter_thread(session->device);
}

void session_leave_thread(const Session *session) {
    if (session && session->device->methods->leave_thread)
        session->device->methods->leave_thread(session->device);
}

int task_entry(const DlcCode *code, Task task) {
    int entry = dlc_main_entry(code, __builtin_ctz(task));
    return entry == DLC_NO_ENTRY && task == TASK_VALIDATE ? dlc_main_entry(code, DLC_TASK_EVAL) : entry;
}

bool tasks_use_input(const DlcProgram *program, unsigned tasks, int64_t input) {
    FOR_BITS (task, tasks) {
        if (!program_can(program, BIT(task)))
            continue;
        const DlcEntry *entry = &program->cpu.entries[task_entry(&program->cpu, BIT(task))];
        for (int64_t i = 0; i < entry->buffer_count; i++)
            if (entry->buffers[i].kind == DLC_BUFFER_INPUT && entry->buffers[i].index == input)
                return true;
    }
    return false;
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
    error_format_as(error, ERROR_USAGE, "the program has no flag called '%s'; %s", name,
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
    control[DLC_CONTROL_RANK] = group_rank(session->options.device.group);
    control[DLC_CONTROL_IDLE] = 0;
    control[DLC_CONTROL_TOTAL_STEPS] =
        (int32_t)MIN(session->total_steps ? session->total_steps : MAX(session->step, 1), INT32_MAX);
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

bool session_submit(Session *session, DeviceRun run, int64_t first_row, Error *error) {
    Device *device = session->device;
    if (run.entry == DLC_NO_ENTRY || !HAS_BIT(device->plan.request.wanted, run.entry))
        return FAIL(error, "the program cannot do that, or no memory was planned for it");
    if (session->pending_count == MAX_PENDING_RUNS && !session_settle(session, error))
        return false;
    if (session->flags_changed && !device->methods->write_flags(device, session->flags, error))
        return false;
    session->flags_changed = false;
    const DlcEntry *entry = device_entry(device, run.entry);
    session->pending[session->pending_count] = (PendingRun){
        .step = session->step,
        .loss_rows = entry->traits & DLC_ENTRY_UPDATES ? run.whole_rows : 0,
        .is_training = entry->task == DLC_TASK_TRAIN,
    };
    run.observer = session->observer;
    run.record = &records_of(session)[session->pending_count++];
    *run.record = (RunRecord){.loss = NAN};
    session_control(session, run.record->control, first_row, run.whole_rows);
    run.record->control[DLC_CONTROL_IDLE] = run.is_idle;
    return device_run(device, &run, error);
}

bool session_initialize(Session *session, Error *error) {
    session->step = 0;
    session->is_spoiled = false;
    DeviceRun run = {.entry = task_entry(session->device->code, TASK_INITIALIZE), .rows = 1, .whole_rows = 1};
    return run.entry == DLC_NO_ENTRY || (session_submit(session, run, 0, error) && session_settle(session, error));
}

bool session_check_rows(int64_t rows, int64_t most, Error *error) {
    return (rows >= 1 && rows <= most) ||
           FAIL(error, "a batch must have from 1 to %lld rows, not %lld", (long long)most, (long long)rows);
}

bool session_train(Session *session, void *const *inputs, int64_t rows, Error *error) {
    if (session->program->reads_total_steps && !session->total_steps)
        return FAIL(error,
                    "%s reads `total_steps`, which only `fit` knows; declare `flag total_steps = ...` in it, "
                    "and pass that to the schedule",
                    session->program->source_name);
    return step_take(session, (StepBatch){rows, session->sizes, .inputs = inputs}, error);
}

bool session_infer(Session *session, Task task, void *const *inputs, int64_t rows, int64_t first_row,
                   const void **results, Error *error) {
    Device *device = session->device;
    DeviceRun run = {.entry = task_entry(device->code, task),
                     .rows = rows,
                     .whole_rows = rows,
                     .declared = session->sizes.of,
                     .inputs = inputs};
    if (!session_check_rows(rows, session->rows, error) || !session_settle(session, error) ||
        !session_submit(session, run, first_row, error) || !session_settle(session, error))
        return false;
    const DlcEntry *entry = device_entry(device, run.entry);
    for (int64_t i = 0; i < entry->result_count; i++)
        if (!(results[entry->results[i].index] = device->methods->result(device, run.entry, i, error)))
            return false;
    return true;
}
