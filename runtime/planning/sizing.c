#include "runtime/planning/sizing.h"

#include <stdlib.h>

#include "common/macros.h"
#include "runtime/ranks/group.h"
#include "runtime/session/run_sizes.h"

// The traits by which a workload chooses among the ways to take a step.
enum { CHOOSING_TRAITS = DLC_ENTRY_ON_PARTS | DLC_ENTRY_SHARED };

static bool has_way(const Session *session, int64_t traits) {
    const DlcCode *code = session->device->code;
    for (int64_t i = 0; i < code->way_count; i++)
        if ((code->ways[i].traits & CHOOSING_TRAITS) == traits)
            return true;
    return false;
}

// A sharded program has only the ways that ranks share, even for one.
static int64_t sharing_trait(const Session *session) {
    return session->ranks > 1 || session->program->sharding ? DLC_ENTRY_SHARED : 0;
}

bool session_can_split(const Session *session) {
    return has_way(session, DLC_ENTRY_ON_PARTS) || has_way(session, DLC_ENTRY_ON_PARTS | DLC_ENTRY_SHARED);
}

static int64_t largest_share(const Session *session, const Workload *workload) {
    return CEIL_DIV(workload->batch_size, session->ranks);
}

// Groups of like length are parts that differ in their masked sizes, so no state that they share may have one.
static bool takes_groups(const Session *session, const DlcWay *way) {
    const DlcProgram *program = session->program;
    bool can = way && (way->traits & DLC_ENTRY_ON_PARTS) && masked_sizes(program);
    for (int64_t i = 0; can && i < way->entry_count; i++) {
        const DlcEntry *entry = &session->device->code->entries[way->entries[i]];
        for (const DlcBuffer *buffer = entry->buffers; buffer < entry->buffers + entry->buffer_count; buffer++)
            can &= buffer->kind != DLC_BUFFER_STATE || !variable_is_masked(&program->sizes, buffer->bytes.variable);
    }
    return can;
}

// As in a PlanRequest.
typedef struct {
    const DlcWay *plain, *grouped;
} Ways;

static unsigned entries_for(const DlcCode *code, unsigned tasks, Ways ways) {
    unsigned wanted = way_entries(ways.plain) | way_entries(ways.grouped);
    FOR_BITS (task, tasks & ~(TASK_HOLD_WEIGHTS | TASK_TRAIN)) {
        int entry = task_entry(code, BIT(task));
        wanted |= entry == DLC_NO_ENTRY ? 0 : BIT(entry);
    }
    return wanted;
}

// The host reads the caller's inputs where they lie if they are padded, which a part of a batch is not.
static int count_input_slots(const Session *session, const Workload *workload, int64_t rows) {
    if (session->device->main_side == SIDE_GPU)
        return BATCH_SLOTS;
    bool is_split = rows < largest_share(session, workload);
    return workload->inputs_are_padded && !is_split ? 0 : 1;
}

// Frees whichever of the two is not kept in `plan`.
static void replace_plan_if(bool replaces, MemoryPlan *plan, MemoryPlan *other) {
    plan_free(replaces ? plan : other);
    if (replaces)
        *plan = *other;
}

static bool plan_ways(const Session *session, const Workload *workload, Ways ways, int64_t rows, MemoryPlan *plan,
                      Error *error) {
    const Device *device = session->device;
    PlanRequest request = {
        .program = session->program,
        .code = device->code,
        .way = ways.plain,
        .grouped_way = ways.grouped,
        .wanted = entries_for(device->code, workload->tasks, ways),
        .batch_size = workload->batch_size,
        .rows = rows,
        .ranks = session->ranks,
        .holds_weights = workload->tasks & TASK_HOLD_WEIGHTS,
        .threads = session->options.threads,
        .main_side = device->main_side,
        .input_slots = count_input_slots(session, workload, rows),
        .lender = session->lender,
        .promised = device->promised,
    };
    if (device->methods->workspace_bytes)
        request.gpu_workspace_bytes = device->methods->workspace_bytes(device, &request);
    if (device->methods->check_bytes)
        request.gpu_check_bytes = device->methods->check_bytes(device, &request);
    return plan_memory(plan, request, error);
}

// Ranks take runs of evaluation and prediction in turn. So that none straddles two batches, it has the smallest divisor
// of the batch size that holds a rank's share.
int64_t unsplit_rows(const Session *session, const Workload *workload) {
    const DlcProgram *program = session->program;
    bool evaluates = (workload->tasks & (TASK_EVALUATE | TASK_VALIDATE)) && program_can(program, TASK_EVALUATE);
    if ((evaluates && !program->evaluates_in_parts) ||
        ((workload->tasks & TASK_PREDICT) && !program->predicts_in_parts))
        return workload->batch_size;
    int64_t parts = MIN(session->ranks, workload->batch_size);
    while (workload->batch_size % parts)
        parts--;
    return workload->batch_size / parts;
}

// Of the ways that have these traits, takes the one that needs least memory. In micro-batches, for example, a table's
// gradient takes either the table's size or the whole batch's rows. Given a `plain` way, it seeks one for groups.
static bool plan_smallest(const Session *session, const Workload *workload, int64_t traits, const DlcWay *plain,
                          int64_t rows, MemoryPlan *plan, Error *error) {
    const DlcCode *code = session->device->code;
    Side side = session->device->main_side;
    *plan = (MemoryPlan){0};
    for (const DlcWay *way = code->ways; way < code->ways + code->way_count; way++) {
        Ways ways = {plain ? plain : way, takes_groups(session, way) ? way : NULL};
        if ((way->traits & CHOOSING_TRAITS) != traits || (plain && !ways.grouped))
            continue;
        MemoryPlan other;
        bool ok = plan_ways(session, workload, ways, rows, &other, error);
        bool is_smaller = ok && (!plan->request.way || other.sides[side].bytes < plan->sides[side].bytes);
        replace_plan_if(is_smaller, plan, &other);
        if (!ok)
            return false;
    }
    return true;
}

static bool plan_rows(const Session *session, const Workload *workload, int64_t rows, MemoryPlan *plan, Error *error) {
    int64_t traits = sharing_trait(session) | (rows < largest_share(session, workload) ? DLC_ENTRY_ON_PARTS : 0);
    if (!(workload->tasks & TASK_TRAIN) || !has_way(session, traits))
        return plan_ways(session, workload, (Ways){0}, rows, plan, error);
    return plan_smallest(session, workload, traits, NULL, rows, plan, error);
}

typedef struct {
    int64_t rows;
    double fullness; // of the fuller side: its needs as a share of its room
} Trial;

static double fullness_of(const MemoryPlan *plan, const Workload *workload, const Room *room) {
    Footprint footprint = footprint_of(plan, workload);
    double fullness = 0;
    for (Side side = SIDE_HOST; side <= plan->request.main_side; side++)
        fullness = MAX(fullness, (double)footprint.bytes[side] / (double)MAX(room->sides[side].bytes, 1));
    return fullness;
}

// Each trial packs every entry, and memory is nearly linear in the rows, so this follows the line through the latest
// two. Every fourth trial halves the range instead, which bounds their number.
static int64_t next_trial(Trial before, Trial latest, int64_t most, int64_t too_many, int number) {
    enum { HALVING_PERIOD = 4, MOST_GROWTH = 16 }; // at first, the range may be billions of rows
    double slope = (latest.fullness - before.fullness) / (double)(latest.rows - before.rows);
    double guess = (double)latest.rows + (1 - latest.fullness) / slope;
    bool is_in_range = guess >= (double)most && guess < (double)too_many;
    if ((number + 1) % HALVING_PERIOD == 0 || !is_in_range)
        return MIN(MOST_GROWTH * most + 1, most + (too_many - most) / 2);
    return MAX((int64_t)guess, most + 1);
}

// The most rows below `too_many` that fit, as each rank's share of a batch or as a part of the workload's; or 0.
static bool find_most_rows(const Session *session, Workload workload, bool as_part, int64_t too_many, int64_t *most,
                           Error *error) {
    Room room = room_for(session);
    Trial before = {-1, 0}, latest = {0, 0};
    *most = 0;
    for (int number = 0; *most + 1 < too_many; number++) {
        int64_t rows = number ? next_trial(before, latest, *most, too_many, number) : 1;
        if (!as_part)
            workload.batch_size = rows * session->ranks;
        MemoryPlan plan;
        bool ok = plan_rows(session, &workload, as_part ? rows : unsplit_rows(session, &workload), &plan, error);
        before = latest;
        latest = (Trial){rows, fullness_of(&plan, &workload, &room)};
        if (short_side(&plan, &workload, &room) == SIDE_COUNT)
            *most = rows;
        else
            too_many = rows;
        plan_free(&plan);
        if (!ok)
            return false;
    }
    return true;
}

bool find_largest_batch(const Session *session, const Workload *workload, int64_t *batch_size, Error *error) {
    bool ok = find_most_rows(session, *workload, false, (int64_t)INT32_MAX / session->ranks + 1, batch_size, error);
    *batch_size *= session->ranks;
    return ok;
}

static bool meets_limit(const Session *session, const Workload *workload, const MemoryPlan *plan) {
    return footprint_of(plan, workload).bytes[session->device->main_side] <= session->options.memory_limit;
}

// Unless the plan meets the limit already, replaces it by that for fewer rows, if that does.
static bool try_rows(const Session *session, const Workload *workload, int64_t rows, MemoryPlan *plan, Error *error) {
    if (rows >= plan->request.rows || meets_limit(session, workload, plan))
        return true;
    MemoryPlan smaller;
    bool ok = plan_rows(session, workload, rows, &smaller, error);
    bool fits = ok && meets_limit(session, workload, &smaller);
    replace_plan_if(fits, plan, &smaller);
    return ok;
}

static bool plan_within_limit(const Session *session, const Workload *workload, MemoryPlan *plan, Error *error) {
    int64_t share = largest_share(session, workload), rows = 0;
    *plan = (MemoryPlan){0};
    if (session->ranks > 1 && (workload->tasks & TASK_TRAIN) && !has_way(session, DLC_ENTRY_SHARED))
        return FAIL(error, "this executable cannot train on several ranks of %s; compile it with dlc --mpi",
                    session->device->name);
    if (!plan_rows(session, workload, unsplit_rows(session, workload), plan, error))
        return false;
    if (!session->options.memory_limit || !session_can_split(session))
        return true;
    // Validation may take more rows than a rank trains on, and be all that does not fit.
    if (!try_rows(session, workload, share, plan, error))
        return false;
    if (!meets_limit(session, workload, plan) && !find_most_rows(session, *workload, true, share, &rows, error))
        return false;
    if (!rows)
        return true;
    // Equal parts are as few, and smaller. Packing is not quite monotonic, so they are checked too.
    int64_t parts = CEIL_DIV(share, rows), equal_rows = CEIL_DIV(share, parts);
    return try_rows(session, workload, equal_rows, plan, error) && try_rows(session, workload, rows, plan, error);
}

// For what only saves time. That does not take a plan past the compiler's limit, even one that is not built in.
static Room room_for_extras(const Session *session, const Workload *workload, const MemoryPlan *plan) {
    Room room = room_for(session);
    Side side = session->device->main_side;
    int64_t limit = session->device->code->memory_limit.bytes;
    if (limit && !session->options.memory_limit && footprint_of(plan, workload).bytes[side] <= limit)
        room.sides[side].bytes = MIN(room.sides[side].bytes, limit);
    return room;
}

// Groups need accumulators beside what whole batches need. They only save time, so without room there are none.
static bool add_grouped_way(const Session *session, const Workload *workload, MemoryPlan *plan, Error *error) {
    const DlcWay *plain = plan->request.way;
    if ((plain->traits & DLC_ENTRY_ON_PARTS) || workload->batch_size == 1) // one row makes one group
        return true;
    Room room = room_for_extras(session, workload, plan);
    MemoryPlan both;
    bool ok = plan_smallest(session, workload, (plain->traits & CHOOSING_TRAITS) | DLC_ENTRY_ON_PARTS, plain,
                            plan->request.rows, &both, error);
    bool fits = ok && both.request.way && short_side(&both, workload, &room) == SIDE_COUNT;
    replace_plan_if(fits, plan, &both);
    return ok;
}

// A copy in floats would undo what they save.
static bool has_compact_weights(const Session *session, const MemoryPlan *plan) {
    for (int64_t state = 0; state < session->program->state_count; state++)
        if (plan->reservations[state] == RESERVED_FOR_COMPACT)
            return true;
    return false;
}

// That only saves time too, so it may take at most half of the room that is left.
static void add_steady_work(const Session *session, const Workload *workload, MemoryPlan *plan) {
    if (!plan_steady_bytes(plan, true) || session->device->keeps_nothing)
        return;
    Room room = room_for_extras(session, workload, plan);
    int64_t spare = (room.sides[SIDE_HOST].bytes - footprint_of(plan, workload).bytes[SIDE_HOST]) / 2;
    bool copies_weights = !session->device->copies_no_weights && !has_compact_weights(session, plan) &&
                          plan_steady_bytes(plan, true) <= spare;
    if (plan_steady_bytes(plan, copies_weights) <= spare)
        plan_keep_steady_work(plan, copies_weights);
}

bool plan_workload(const Session *session, const Workload *workload, MemoryPlan *plan, Error *error) {
    if (!plan_within_limit(session, workload, plan, error) ||
        (plan->request.way && workload->trains_in_groups && !add_grouped_way(session, workload, plan, error)))
        return false;
    add_steady_work(session, workload, plan);
    return true;
}

static int64_t way_number(const Session *session, const DlcWay *way) {
    return way ? way - session->device->code->ways : -1;
}

static const DlcWay *numbered_way(const Session *session, int64_t number) {
    return number < 0 ? NULL : &session->device->code->ways[number];
}

// All ranks follow the one that has chosen the fewest rows, and among those one that has no room for groups.
bool agree_on_plan(const Session *session, const Workload *workload, MemoryPlan *plan, Error *error) {
    Group *group = session->options.device.group;
    if (!group)
        return true;
    struct Choice {
        int64_t rows, way, grouped_way;
    } own = {plan->request.rows, way_number(session, plan->request.way),
             way_number(session, plan->request.grouped_way)};
    struct Choice *all = allocate(group->size, sizeof *all, error);
    bool ok = all && group_exchange(group, &own, all, sizeof own, error);
    struct Choice agreed = ok ? all[0] : own;
    for (int rank = 1; ok && rank < group->size; rank++)
        if (all[rank].rows < agreed.rows || (all[rank].rows == agreed.rows && all[rank].grouped_way < 0))
            agreed = all[rank];
    free(all);
    if (!ok || (agreed.rows == own.rows && agreed.way == own.way && agreed.grouped_way == own.grouped_way))
        return ok;
    plan_free(plan);
    Ways ways = {numbered_way(session, agreed.way), numbered_way(session, agreed.grouped_way)};
    return plan_ways(session, workload, ways, agreed.rows, plan, error);
}
