#include "runtime/planning/more_devices.h"

#include <stdlib.h>

#include "common/base/tensor.h"
#include "common/macros.h"
#include "common/memory/sharding.h"
#include "runtime/session/pieces.h"

// ---- An executable that is sharded can plan for other numbers of ranks ----

static bool fits_on(Session *trial, const Workload *workload, int ranks, int64_t room) {
    MemoryPlan plan;
    Error ignored;
    session_pretend_ranks(trial, ranks);
    bool fits = plan_workload(trial, workload, &plan, &ignored) &&
                footprint_of(&plan, workload).bytes[trial->device->main_side] <= room;
    plan_free(&plan);
    return fits;
}

// 0 if no number does.
static int fewest_ranks(Session *trial, const Workload *workload, int too_few, int64_t room) {
    int enough = 2 * too_few;
    for (; !fits_on(trial, workload, enough, room); too_few = enough, enough *= 2)
        if (enough >= MOST_SUGGESTED_DEVICES)
            return 0;
    while (enough - too_few > 1) {
        int middle = (too_few + enough) / 2;
        if (fits_on(trial, workload, middle, room))
            enough = middle;
        else
            too_few = middle;
    }
    return enough;
}

static int plan_for_more_ranks(const Session *session, const Workload *workload, int64_t room, int64_t limit) {
    Error ignored;
    Session trial = *session;
    trial.options.memory_limit = limit;
    DlcProgram *program = program_for_rank(session->program, 0, 1, &ignored);
    trial.program = program;
    int ranks = program ? fewest_ranks(&trial, workload, session->ranks, room) : 0;
    free(program);
    return ranks;
}

// ---- Any other can only estimate ----

// The most that one row's temporaries take at once, in any entry of the plan.
static double bytes_of_a_row(const MemoryPlan *plan) {
    const DlcSizes *sizes = &plan->request.program->sizes;
    double most = 0;
    FOR_BITS (id, plan->request.wanted) {
        const DlcEntry *entry = &plan->request.code->entries[id];
        Error ignored;
        double *changes = allocate(entry->launch_count + 2, sizeof *changes, &ignored), alive = 0;
        for (const DlcBuffer *buffer = entry->buffers; changes && buffer < entry->buffers + entry->buffer_count;
             buffer++) {
            if (!is_temporary_on(buffer, plan->request.main_side) ||
                !sizes->variables[buffer->bytes.variable].batch_power)
                continue;
            changes[buffer->first] += (double)dlc_size_most(buffer->bytes, sizes, 1);
            changes[buffer->last + 1] -= (double)dlc_size_most(buffer->bytes, sizes, 1);
        }
        for (int64_t launch = 0; changes && launch < entry->launch_count; launch++) {
            alive += changes[launch];
            most = MAX(most, alive);
        }
        free(changes);
    }
    return most;
}

static ModelBytes model_bytes_of(const Workload *workload, const MemoryPlan *plan) {
    const DlcProgram *program = plan->request.program;
    Side side = plan->request.main_side;
    Footprint footprint = footprint_of(plan, workload);
    ModelBytes model = {
        .each_row = bytes_of_a_row(plan),
        .rest = (double)(footprint.bytes_by_use[side][USE_SCRATCH] + footprint.bytes_by_use[side][USE_DATA]),
        .batch_size = workload->batch_size};
    for (int64_t i = 0; i < program->state_count; i++) {
        const DlcState *state = &program->states[i];
        if (plan->sides[side].states[i] != PLAN_ABSENT)
            model_bytes_add(&model, state->role, state->trained && plan->request.way,
                            (double)dlc_tensor_bytes(&state->tensor));
    }
    return model;
}

// ---- The advice ----

enum { MEBIBYTE = 1 << 20 };

// Without a limit no batch is split, so one is named wherever it lets fewer devices do.
static void append_limit(const Session *session, int64_t room, Error *error) {
    if (!session->options.memory_limit)
        error_append(error, ", each with --memory-limit %jdM", room / MEBIBYTE);
}

void suggest_more_devices(const Session *session, const Workload *workload, const MemoryPlan *plan, int64_t room,
                          Error *error) {
    const DlcProgram *program = session->program;
    if (!session->options.memory_limit)
        room -= room % MEBIBYTE; // as append_limit will name it
    int ranks = program->sharding ? plan_for_more_ranks(session, workload, room, room) : 0;
    if (ranks) {
        error_append(error, "\n  With its --shard %s, it would fit on %d devices",
                     program->sharding == DLC_SHARD_WEIGHTS ? "weights" : "optimizer", ranks);
        if (plan_for_more_ranks(session, workload, room, session->options.memory_limit) != ranks)
            append_limit(session, room, error);
        error_append(error, ": see plan --ranks %d.", ranks);
    }
    ModelBytes model = model_bytes_of(workload, plan);
    model.takes_micro_batches = session_can_split(session);
    Description cures = describe_sharding_cures(&model, program->sharding, (double)room);
    if (!*cures.text)
        return;
    error_append(error, "\n  %s", cures.text);
    if (model.takes_micro_batches)
        append_limit(session, room, error);
    error_append(error, ".");
}
