#include "runtime/memory/plan.h"

#include <stdlib.h>

#include "common/base/tensor.h"
#include "common/macros.h"

const char *memory_use_name(MemoryUse use) {
    static const char *const NAMES[USE_COUNT] = {
        [USE_WEIGHTS] = "weights", [USE_OPTIMIZER] = "optimiser state", [USE_ACTIVATIONS] = "activations",
        [USE_SCRATCH] = "scratch", [USE_DATA] = "data buffers",
    };
    return NAMES[use];
}

static int64_t side_alignment(Side side) {
    return side == SIDE_GPU ? PLAN_GPU_ALIGNMENT : DLC_ALIGNMENT;
}

static int64_t *absent_offsets(int64_t count, Error *error) {
    int64_t *offsets = allocate(count, sizeof *offsets, error);
    for (int64_t i = 0; offsets && i < count; i++)
        offsets[i] = PLAN_ABSENT;
    return offsets;
}

static bool allocate_tables(MemoryPlan *plan, Error *error) {
    const DlcProgram *program = plan->request.program;
    if (!(plan->reservations = allocate(program->state_count, 1, error)))
        return false;
    for (Side side = 0; side < SIDE_COUNT; side++) {
        SidePlan *layout = &plan->sides[side];
        layout->flags = layout->control = layout->fault = layout->scratch = layout->temporaries = PLAN_ABSENT;
        if (!(layout->states = absent_offsets(program->state_count, error)))
            return false;
        for (int slot = 0; slot < BATCH_SLOTS; slot++)
            if (!(layout->inputs[slot] = absent_offsets(program->input_count, error)))
                return false;
    }
    FOR_BITS (id, plan->request.wanted) {
        const DlcEntry *entry = &plan->request.code->entries[id];
        if (!(plan->entries[id].offsets = absent_offsets(entry->buffer_count, error)) ||
            !(plan->entries[id].mirrors = absent_offsets(entry->result_count, error)))
            return false;
    }
    return true;
}

// Adds a place at the end of a side, unless `*offset` shows that it is there already.
static void reserve(MemoryPlan *plan, Side side, MemoryUse use, int64_t bytes, int64_t *offset) {
    if (*offset != PLAN_ABSENT)
        return;
    SidePlan *layout = &plan->sides[side];
    bytes = MIN(ROUND_UP(MIN(bytes, PACKING_TOO_LARGE), side_alignment(side)), PACKING_TOO_LARGE - layout->bytes);
    *offset = layout->bytes;
    layout->bytes += bytes;
    layout->bytes_by_use[use] += bytes;
}

unsigned way_entries(const DlcWay *way) {
    unsigned entries = 0;
    for (int64_t i = 0; way && i < way->entry_count; i++)
        entries |= BIT(way->entries[i]);
    return entries;
}

int plan_gradient_entry(const MemoryPlan *plan) {
    const int64_t *entry = plan->request.way->entries;
    while (!(plan->request.code->entries[*entry].traits & DLC_ENTRY_DIFFERENTIATES))
        entry++;
    return (int)*entry;
}

int64_t plan_rows_in(const PlanRequest *request, int number, bool whole) {
    const DlcEntry *entry = &request->code->entries[number];
    if (entry->task == DLC_TASK_INIT)
        return 1;
    bool takes_batch = entry->task == DLC_TASK_TRAIN && !(entry->traits & DLC_ENTRY_ON_PARTS);
    if (takes_batch) {
        bool counts_one_share = (entry->traits & DLC_ENTRY_SHARED) && !whole;
        return counts_one_share ? CEIL_DIV(request->batch_size, request->ranks) : request->batch_size;
    }
    bool counts_all_ranks = (entry->traits & DLC_ENTRY_IN_LOCKSTEP) && whole;
    return counts_all_ranks ? request->rows * request->ranks : request->rows;
}

int64_t plan_request_buffer_bytes(const PlanRequest *request, int entry, int64_t buffer) {
    const DlcBuffer *declared = &request->code->entries[entry].buffers[buffer];
    return MIN(dlc_size_most(declared->bytes, &request->program->sizes, plan_rows_in(request, entry, declared->whole)),
               PACKING_TOO_LARGE);
}

int64_t plan_buffer_bytes(const MemoryPlan *plan, int entry, int64_t buffer) {
    const DlcBuffer *declared = &plan->request.code->entries[entry].buffers[buffer];
    if (declared->kind != DLC_BUFFER_STATE || plan->reservations[declared->index] != RESERVED_FOR_COMPACT)
        return plan_request_buffer_bytes(&plan->request, entry, buffer);
    const DlcState *state = &plan->request.program->states[declared->index];
    return dlc_storage_bytes(state->compact, dlc_tensor_elements(&state->tensor));
}

// Entries have an input's room in common, and one may take more rows than another.
static int64_t most_input_bytes(const MemoryPlan *plan, int64_t input) {
    int64_t most = 0;
    FOR_BITS (id, plan->request.wanted) {
        const DlcEntry *entry = &plan->request.code->entries[id];
        for (int64_t i = 0; i < entry->buffer_count; i++)
            if (entry->buffers[i].kind == DLC_BUFFER_INPUT && entry->buffers[i].index == input)
                most = MAX(most, plan_buffer_bytes(plan, id, i));
    }
    return most;
}

// Its inputs, and the host's copies of the results that it makes on a GPU.
static void place_inputs_and_results(MemoryPlan *plan, int id) {
    const DlcEntry *entry = &plan->request.code->entries[id];
    for (int64_t i = 0; i < entry->buffer_count; i++) {
        const DlcBuffer *buffer = &entry->buffers[i];
        if (buffer->kind != DLC_BUFFER_INPUT)
            continue;
        for (int slot = 0; slot < plan->request.input_slots; slot++)
            for (Side side = SIDE_HOST; side <= buffer_side(buffer); side++)
                reserve(plan, side, USE_DATA, most_input_bytes(plan, buffer->index),
                        &plan->sides[side].inputs[slot][buffer->index]);
        plan->entries[id].offsets[i] = plan->sides[buffer_side(buffer)].inputs[0][buffer->index];
    }
    for (int64_t i = 0; i < entry->result_count; i++)
        if (entry->buffers[entry->results[i].buffer].on_gpu)
            reserve(plan, SIDE_HOST, USE_DATA, plan_buffer_bytes(plan, id, entry->results[i].buffer),
                    &plan->entries[id].mirrors[i]);
}

static bool is_borrowed(const PlanRequest *request, const DlcBuffer *buffer) {
    return request->lender.plan && buffer->kind == DLC_BUFFER_STATE &&
           is_model_state(&request->program->states[buffer->index]);
}

// Memory comes in huge pages, so what may never be touched does not lie among what is.
typedef enum {
    REGION_ORDINARY,
    REGION_MAPPABLE, // weights that may be read in their file instead
    REGION_CACHES,   // of generation, which short texts hardly fill
} Region;

static Region region_of(const MemoryPlan *plan, const DlcEntry *entry, const DlcBuffer *buffer) {
    if (buffer->kind != DLC_BUFFER_STATE)
        return REGION_ORDINARY;
    const DlcState *state = &plan->request.program->states[buffer->index];
    if (entry->task == DLC_TASK_GENERATE && state->role == DLC_STATE_ACCUMULATOR)
        return REGION_CACHES;
    return plan->reservations[buffer->index] == RESERVED_FOR_PLAIN ? REGION_ORDINARY : REGION_MAPPABLE;
}

static void place_entry_buffers(MemoryPlan *plan, int id, Region region) {
    const DlcEntry *entry = &plan->request.code->entries[id];
    for (int64_t i = 0; i < entry->buffer_count; i++) {
        const DlcBuffer *buffer = &entry->buffers[i];
        Side side = buffer_side(buffer);
        SidePlan *layout = &plan->sides[side];
        int64_t *offset = &plan->entries[id].offsets[i];
        if (is_borrowed(&plan->request, buffer) || region_of(plan, entry, buffer) != region)
            continue;
        if (buffer->kind == DLC_BUFFER_STATE) {
            const DlcState *state = &plan->request.program->states[buffer->index];
            reserve(plan, side, is_model_state(state) ? USE_WEIGHTS : USE_OPTIMIZER, plan_buffer_bytes(plan, id, i),
                    &layout->states[buffer->index]);
            *offset = layout->states[buffer->index];
        } else if (buffer->kind == DLC_BUFFER_CONSTANT && side == SIDE_GPU) {
            reserve(plan, side, USE_WEIGHTS, plan_buffer_bytes(plan, id, i), offset);
        } else if (buffer->kind == DLC_BUFFER_FLAGS) {
            *offset = layout->flags;
        } else if (buffer->kind == DLC_BUFFER_CONTROL) {
            *offset = layout->control;
        } else if (buffer->kind == DLC_BUFFER_FAULT) {
            *offset = layout->fault;
        }
    }
}

// Places the buffers that last from run to run and belong in one region, for the entries in a mask.
static void place_fixed_buffers(MemoryPlan *plan, unsigned entries, Region region) {
    FOR_BITS (id, entries)
        place_entry_buffers(plan, id, region);
}

static void place_unlisted_weights(MemoryPlan *plan) {
    const DlcProgram *program = plan->request.program;
    for (int64_t i = 0; i < program->state_count; i++) {
        const DlcState *state = &program->states[i];
        if ((is_model_state(state) || state->role == DLC_STATE_AVERAGE) &&
            plan->sides[SIDE_GPU].states[i] == PLAN_ABSENT)
            reserve(plan, SIDE_HOST, USE_WEIGHTS, dlc_tensor_bytes(&state->tensor), &plan->sides[SIDE_HOST].states[i]);
    }
}

static void place_scratch(MemoryPlan *plan, Side side) {
    const PlanRequest *request = &plan->request;
    SidePlan *layout = &plan->sides[side];
    reserve(plan, side, USE_SCRATCH, request->program->flag_count * (int64_t)sizeof(float), &layout->flags);
    reserve(plan, side, USE_SCRATCH, DLC_CONTROL_COUNT * sizeof(int32_t), &layout->control);
    reserve(plan, side, USE_SCRATCH, sizeof(DlcFault), &layout->fault);
    int64_t thread_bytes = request->threads * ROUND_UP(request->program->thread_scratch_bytes, DLC_ALIGNMENT);
    reserve(plan, side, USE_SCRATCH, side == SIDE_GPU ? request->gpu_workspace_bytes : thread_bytes, &layout->scratch);
}

// Packs one entry's temporaries above all that the side holds so far.
static bool pack_temporaries(MemoryPlan *plan, int id, Side side, Error *error) {
    const DlcEntry *entry = &plan->request.code->entries[id];
    PackedBlock *blocks = allocate(entry->buffer_count, sizeof *blocks, error);
    if (!blocks)
        return false;
    for (int64_t i = 0; i < entry->buffer_count; i++)
        if (is_temporary_on(&entry->buffers[i], side))
            blocks[i] =
                (PackedBlock){plan_buffer_bytes(plan, id, i), entry->buffers[i].first, entry->buffers[i].last, 0};
    bool ok = pack_blocks(blocks, entry->buffer_count, side_alignment(side), &plan->entries[id].packing[side]);
    for (int64_t i = 0; i < entry->buffer_count; i++)
        if (is_temporary_on(&entry->buffers[i], side))
            plan->entries[id].offsets[i] = plan->sides[side].bytes + blocks[i].offset;
    free(blocks);
    return ok || FAIL_AS(error, ERROR_OUT_OF_MEMORY, "out of memory while planning");
}

static bool place_temporaries(MemoryPlan *plan, Side side, Error *error) {
    int64_t most = 0;
    FOR_BITS (id, plan->request.wanted) {
        if (!pack_temporaries(plan, id, side, error))
            return false;
        most = MAX(most, plan->entries[id].packing[side].bytes);
    }
    reserve(plan, side, USE_ACTIVATIONS, most, &plan->sides[side].temporaries);
    int64_t rest_for_checks = PLAN_ABSENT;
    if (side == SIDE_GPU && plan->request.gpu_check_bytes > most)
        reserve(plan, side, USE_SCRATCH, plan->request.gpu_check_bytes - most, &rest_for_checks);
    return true;
}

// Then all but the weights is planned for far more tokens than most steps have.
static bool only_generates(const PlanRequest *request) {
    bool only = true;
    FOR_BITS (id, request->wanted)
        only &= request->code->entries[id].task == DLC_TASK_GENERATE ||
                request->code->entries[id].task == DLC_TASK_BEGIN_GENERATION;
    return only;
}

bool plan_memory(MemoryPlan *plan, PlanRequest request, Error *error) {
    *plan = (MemoryPlan){.request = request, .records = PLAN_ABSENT};
    if (!allocate_tables(plan, error))
        return false;
    reserve(plan, SIDE_HOST, USE_SCRATCH, MAX_PENDING_RUNS * sizeof(RunRecord), &plan->records);
    FOR_BITS (id, request.wanted)
        place_inputs_and_results(plan, id);
    for (Side side = SIDE_HOST; side <= request.main_side; side++)
        place_scratch(plan, side);
    int64_t weights_start = plan->sides[SIDE_HOST].bytes;
    unsigned only_for_groups = way_entries(request.grouped_way) & ~way_entries(request.way);
    if (request.main_side == SIDE_HOST && !request.lender.plan)
        choose_reservations(request.program, request.wanted, request.promised, plan->reservations);
    place_fixed_buffers(plan, request.wanted & ~only_for_groups, REGION_ORDINARY);
    place_fixed_buffers(plan, request.wanted, REGION_MAPPABLE);
    if (request.holds_weights)
        place_unlisted_weights(plan);
    for (Side side = SIDE_HOST; side <= request.main_side; side++)
        if (!place_temporaries(plan, side, error))
            return false;
    // Batches may never need groups, and at the end, their sums then share fewer huge pages with what is used.
    place_fixed_buffers(plan, only_for_groups, REGION_ORDINARY);
    plan->huge_start = only_generates(&request) ? weights_start : 0;
    plan->huge_end = only_generates(&request) ? plan->sides[SIDE_HOST].temporaries : plan->sides[SIDE_HOST].bytes;
    place_fixed_buffers(plan, request.wanted, REGION_CACHES);
    int64_t tail = PLAN_ABSENT;
    reserve(plan, SIDE_HOST, USE_SCRATCH, DLC_ALIGNMENT, &tail); // a vector load may reach past the last buffer
    return true;
}

static int64_t steady_bytes(const MemoryPlan *plan, int entry, bool copies_weights) {
    const DlcSteady *steady = &plan->request.code->entries[entry].steady;
    return copies_weights ? steady->bytes : steady->bytes - steady->copied_bytes;
}

int64_t plan_steady_bytes(const MemoryPlan *plan, bool copies_weights) {
    int64_t bytes = 0;
    FOR_BITS (id, plan->request.wanted)
        bytes += steady_bytes(plan, id, copies_weights);
    return bytes;
}

void plan_keep_steady_work(MemoryPlan *plan, bool copies_weights) {
    FOR_BITS (id, plan->request.wanted) {
        int64_t bytes = steady_bytes(plan, id, copies_weights), offset = PLAN_ABSENT;
        if (!bytes)
            continue;
        reserve(plan, SIDE_HOST, USE_WEIGHTS, bytes, &offset);
        plan->entries[id].kept = offset;
        plan->entries[id].kept_bytes = bytes;
        plan->huge_end = plan->sides[SIDE_HOST].bytes;
    }
}

void plan_free(MemoryPlan *plan) {
    free(plan->reservations);
    for (Side side = 0; side < SIDE_COUNT; side++) {
        free(plan->sides[side].states);
        for (int slot = 0; slot < BATCH_SLOTS; slot++)
            free(plan->sides[side].inputs[slot]);
    }
    for (int id = 0; id < DLC_MAX_ENTRIES; id++) {
        free(plan->entries[id].offsets);
        free(plan->entries[id].mirrors);
    }
    *plan = (MemoryPlan){0};
}

void plan_addresses(const MemoryPlan *plan, int entry, int slot, char *const bases[SIDE_COUNT], void **addresses) {
    const DlcEntry *tables = &plan->request.code->entries[entry];
    for (int64_t i = 0; i < tables->buffer_count; i++) {
        const DlcBuffer *buffer = &tables->buffers[i];
        Side side = buffer_side(buffer);
        if (is_borrowed(&plan->request, buffer)) {
            const Lender *lender = &plan->request.lender;
            addresses[i] = lender->bases[side] + lender->plan->sides[side].states[buffer->index];
            continue;
        }
        int64_t offset = buffer->kind == DLC_BUFFER_INPUT ? plan->sides[side].inputs[slot][buffer->index]
                                                          : plan->entries[entry].offsets[i];
        addresses[i] = offset == PLAN_ABSENT ? (void *)buffer->data : bases[side] + offset;
    }
}
