#include "runtime/session/runner.h"

#include <stdlib.h>
#include <string.h>

#include "common/macros.h"
#include "runtime/ranks/group.h"
#include "runtime/session/partials.h"
#include "runtime/session/pieces.h"
#include "runtime/session/step.h"

struct Runner {
    Session *session;
    Task task;
    Packer *packer;
    Grouper *grouper;     // or NULL
    Cost plain, update;   // in training: of a step without groups, and of what follows the groups in one with them
    const void **results; // of one run
    void **partials;      // of all the groups together; only with a grouper
};

bool runner_regroups(const DlcProgram *program, Task task) {
    if (!masked_sizes(program) || (task & (TASK_TRAIN | TASK_GENERATE)))
        return false;
    return task == TASK_PREDICT ? program->predicts_in_parts
                                : program->evaluates_in_parts && !program->scores_at_one_size;
}

static int64_t count_partials(const DlcProgram *program, Task task) {
    return task != TASK_PREDICT && runner_regroups(program, task) ? program->partial_count : 0;
}

static int64_t partial_bytes(const DlcPartial *partial, int64_t rows) {
    return dlc_times(dlc_tensor_bytes(&partial->tensor), partial->gathering == DLC_GATHER_COLUMN ? rows : 1);
}

int64_t runner_planned_bytes(const DlcProgram *program, Task task, int64_t rows) {
    double bytes = masked_sizes(program) ? (double)grouper_planned_bytes(rows) : 0;
    for (int64_t i = 0; i < count_partials(program, task); i++)
        bytes += (double)partial_bytes(&program->partials[i], rows);
    return (int64_t)MIN(bytes, 0x1p60);
}

// A mask of those that have the trait, or that lack it.
static unsigned entries_of(const Session *session, const DlcWay *way, DlcEntryTrait trait, bool has_it) {
    unsigned entries = 0;
    for (int64_t i = 0; i < way->entry_count; i++)
        if (((device_entry(session->device, (int)way->entries[i])->traits & trait) != 0) == has_it)
            entries |= BIT(way->entries[i]);
    return entries;
}

static bool prepare_training(Runner *runner, int64_t rows, Error *error) {
    const Session *session = runner->session;
    const DlcWay *plain = session->device->plan.request.way, *grouped = session->device->plan.request.grouped_way;
    if (!grouped)
        return true;
    unsigned on_groups = entries_of(session, grouped, DLC_ENTRY_ON_PARTS, true);
    return cost_open(&runner->plain, session, entries_of(session, plain, DLC_ENTRY_ON_PARTS, false), error) &&
           cost_open(&runner->update, session, entries_of(session, grouped, DLC_ENTRY_ON_PARTS, false), error) &&
           (runner->grouper = grouper_open(session, TASK_TRAIN, on_groups, rows, error));
}

static bool prepare_inference(Runner *runner, int64_t rows, Error *error) {
    const Session *session = runner->session;
    const DlcProgram *program = session->program;
    if (!(runner->results = allocate(MAX(program->partial_count, program->output_count), sizeof(void *), error)) ||
        !(runner->partials = allocate(program->partial_count, sizeof(void *), error)))
        return false;
    for (int64_t i = 0; i < count_partials(program, runner->task); i++)
        if (!(runner->partials[i] = allocate(partial_bytes(&program->partials[i], rows), 1, error)))
            return false;
    if (!runner_regroups(program, runner->task))
        return true;
    unsigned entry = BIT(task_entry(session->device->code, runner->task));
    return (runner->grouper = grouper_open(session, runner->task, entry, rows, error));
}

Runner *runner_open(Session *session, Task task, Packer *packer, int64_t rows, Error *error) {
    Runner *runner = allocate(1, sizeof *runner, error);
    if (!runner)
        return NULL;
    *runner = (Runner){.session = session, .task = task, .packer = packer};
    if (task == TASK_TRAIN ? prepare_training(runner, rows, error) : prepare_inference(runner, rows, error))
        return runner;
    runner_close(runner);
    return NULL;
}

void runner_close(Runner *runner) {
    if (!runner)
        return;
    grouper_close(runner->grouper);
    cost_close(&runner->plain);
    cost_close(&runner->update);
    for (int64_t i = 0; runner->partials && i < runner->session->program->partial_count; i++)
        free(runner->partials[i]);
    free(runner->partials);
    free(runner->results);
    free(runner);
}

// ---- Training ----

// A step that is in micro-batches anyway loses nothing by them.
static bool groups_pay(const Runner *runner, const RowChoice *own, Groups groups) {
    const PlanRequest *request = &runner->session->device->plan.request;
    if (request->way == request->grouped_way)
        return true;
    double in_groups = groups.cost + cost_at(&runner->update, own->count, &own->sizes);
    return in_groups < cost_at(&runner->plain, own->count, &own->sizes);
}

bool runner_train(Runner *runner, const RowChoice *own, int64_t whole_rows, Error *error) {
    Session *session = runner->session;
    Groups groups = runner->grouper ? grouper_split(runner->grouper, own) : (Groups){0};
    bool is_grouped = runner->grouper && groups_pay(runner, own, groups);
    if (runner->grouper && !group_any(session->options.device.group, &is_grouped, error)) // ranks must take one way
        return false;
    if (!is_grouped)
        return session_train(session, packer_pack(runner->packer, own), whole_rows, error);
    StepBatch batch = {whole_rows, own->sizes, .packer = runner->packer, .groups = groups};
    return step_take(session, batch, error);
}

// ---- Inference ----

static void merge_partials(const Runner *runner, const RowChoice *group, bool is_first) {
    const DlcProgram *program = runner->session->program;
    for (int64_t i = 0; i < program->partial_count; i++) {
        const DlcPartial *partial = &program->partials[i];
        int64_t bytes = dlc_tensor_bytes(&partial->tensor);
        if (partial->gathering != DLC_GATHER_COLUMN) {
            combine_partial(partial, dlc_tensor_elements(&partial->tensor), runner->results[i], 1, is_first,
                            runner->partials[i]);
            continue;
        }
        for (int64_t place = 0; place < group->count; place++)
            memcpy((char *)runner->partials[i] + group->rows[place] * bytes,
                   (const char *)runner->results[i] + place * bytes, bytes);
    }
}

static bool infer_group(Runner *runner, const RowChoice *group, Error *error) {
    return session_infer(runner->session, runner->task, packer_pack(runner->packer, group), group->count,
                         group->first_number, runner->results, error);
}

// For as long as other ranks have more groups, and so need this one's pieces, it runs its first in vain.
static bool keep_in_step(Runner *runner, Groups groups, Error *error) {
    int64_t idle_runs;
    int entry = task_entry(runner->session->device->code, runner->task);
    bool ok = count_idle_runs(runner->session, entry, groups.count, &idle_runs, error);
    for (int64_t i = 0; ok && i < idle_runs; i++)
        ok = infer_group(runner, groups.items, error);
    return ok;
}

bool runner_infer_in(Runner *runner, Groups groups, RaggedRows *results, Error *error) {
    if (!keep_in_step(runner, groups, error))
        return false;
    for (const RowChoice *group = groups.items; group < groups.items + groups.count; group++) {
        if (!infer_group(runner, group, error))
            return false;
        if (runner->task == TASK_PREDICT) {
            *results = packer_unpack(runner->packer, group, runner->results);
        } else if (group->rows) {
            merge_partials(runner, group, group == groups.items);
            *results = (RaggedRows){.values = runner->partials};
        } else {
            *results = (RaggedRows){.values = (void *const *)runner->results};
        }
    }
    return true;
}

bool runner_infer(Runner *runner, const RowChoice *all, RaggedRows *results, Error *error) {
    return runner_infer_in(runner, runner->grouper ? grouper_split(runner->grouper, all) : (Groups){all, 1, 0}, results,
                           error);
}
