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
        const DlcPhase *phase = &plan->request.phases[id];
        if (!(plan->phases[id].offsets = absent_offsets(phase->buffer_count, error)) ||
            !(plan->phases[id].mirrors = absent_offsets(phase->result_count, error)))
            return false;
    }
    return true;
}

// Adds a region at the end of a side, unless `*offset` shows that it is there already.
static void reserve(MemoryPlan *plan, Side side, MemoryUse use, int64_t bytes, int64_t *offset) {
    if (*offset != PLAN_ABSENT)
        return;
    SidePlan *layout = &plan->sides[side];
    bytes = MIN(ROUND_UP(MIN(bytes, PACKING_TOO_LARGE), side_alignment(side)), PACKING_TOO_LARGE - layout->bytes);
    *offset = layout->bytes;
    layout->bytes += bytes;
    layout->bytes_by_use[use] += bytes;
}

DlcPhaseId plan_gradient_phase(const MemoryPlan *plan) {
    unsigned choices =
        BIT(DLC_PHASE_TRAIN) | BIT(DLC_PHASE_ACCUMULATE) | BIT(DLC_PHASE_SPARSE_ACCUMULATE) | BIT(DLC_PHASE_SHARD);
    return __builtin_ctz(plan->request.wanted & choices);
}

int64_t plan_rows_in(const PlanRequest *request, DlcPhaseId phase, bool whole) {
    switch (phase) {
    case DLC_PHASE_INIT: return 1;
    case DLC_PHASE_UPDATE:
    case DLC_PHASE_SPARSE_UPDATE: return request->batch_size;
    case DLC_PHASE_SHARD: return CEIL_DIV(request->batch_size, whole ? 1 : request->ranks);
    default: return request->rows;
    }
}

int64_t plan_buffer_bytes(const MemoryPlan *plan, DlcPhaseId phase, int64_t buffer) {
    const DlcBuffer *declared = &plan->request.phases[phase].buffers[buffer];
    return MIN(dlc_size_most(declared->bytes, &plan->request.program->sizes,
                             plan_rows_in(&plan->request, phase, declared->whole)),
               PACKING_TOO_LARGE);
}

static void place_exchange(MemoryPlan *plan, DlcPhaseId id) {
    const DlcPhase *phase = &plan->request.phases[id];
    for (int64_t i = 0; i < phase->buffer_count; i++) {
        const DlcBuffer *buffer = &phase->buffers[i];
        if (buffer->kind != DLC_BUFFER_INPUT)
            continue;
        for (int slot = 0; slot < plan->request.input_slots; slot++)
            for (Side side = SIDE_HOST; side <= buffer_side(buffer); side++)
                reserve(plan, side, USE_DATA, plan_buffer_bytes(plan, id, i),
                        &plan->sides[side].inputs[slot][buffer->index]);
        plan->phases[id].offsets[i] = plan->sides[buffer_side(buffer)].inputs[0][buffer->index];
    }
    for (int64_t i = 0; i < phase->result_count; i++)
        if (phase->buffers[phase->results[i].buffer].on_gpu)
            reserve(plan, SIDE_HOST, USE_DATA, plan_buffer_bytes(plan, id, phase->results[i].buffer),
                    &plan->phases[id].mirrors[i]);
}

static void place_fixed_buffers(MemoryPlan *plan, DlcPhaseId id) {
    const DlcPhase *phase = &plan->request.phases[id];
    for (int64_t i = 0; i < phase->buffer_count; i++) {
        const DlcBuffer *buffer = &phase->buffers[i];
        Side side = buffer_side(buffer);
        SidePlan *layout = &plan->sides[side];
        int64_t *offset = &plan->phases[id].offsets[i];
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

// Packs one phase's temporaries above all that the side holds so far.
static bool pack_temporaries(MemoryPlan *plan, DlcPhaseId id, Side side, Error *error) {
    const DlcPhase *phase = &plan->request.phases[id];
    PackedBlock *blocks = allocate(phase->buffer_count, sizeof *blocks, error);
    if (!blocks)
        return false;
    for (int64_t i = 0; i < phase->buffer_count; i++)
        if (is_temporary_on(&phase->buffers[i], side))
            blocks[i] =
                (PackedBlock){plan_buffer_bytes(plan, id, i), phase->buffers[i].first, phase->buffers[i].last, 0};
    bool ok = pack_blocks(blocks, phase->buffer_count, side_alignment(side), &plan->phases[id].packing[side]);
    for (int64_t i = 0; i < phase->buffer_count; i++)
        if (is_temporary_on(&phase->buffers[i], side))
            plan->phases[id].offsets[i] = plan->sides[side].bytes + blocks[i].offset;
    free(blocks);
    return ok || FAIL(error, "out of memory while planning");
}

static bool place_temporaries(MemoryPlan *plan, Side side, Error *error) {
    int64_t most = 0, tail = PLAN_ABSENT;
    FOR_BITS (id, plan->request.wanted) {
        if (!pack_temporaries(plan, id, side, error))
            return false;
        most = MAX(most, plan->phases[id].packing[side].bytes);
    }
    reserve(plan, side, USE_ACTIVATIONS, most, &plan->sides[side].temporaries);
    if (side == SIDE_HOST) // a vector load may reach past the last buffer
        reserve(plan, side, USE_SCRATCH, DLC_ALIGNMENT, &tail);
    return true;
}

bool plan_memory(MemoryPlan *plan, PlanRequest request, Error *error) {
    *plan = (MemoryPlan){.request = request, .records = PLAN_ABSENT};
    if (!allocate_tables(plan, error))
        return false;
    reserve(plan, SIDE_HOST, USE_SCRATCH, MAX_PENDING_RUNS * sizeof(RunRecord), &plan->records);
    FOR_BITS (id, request.wanted)
        place_exchange(plan, id);
    for (Side side = SIDE_HOST; side <= request.main_side; side++)
        place_scratch(plan, side);
    FOR_BITS (id, request.wanted)
        place_fixed_buffers(plan, id);
    if (request.holds_weights)
        place_unlisted_weights(plan);
    for (Side side = SIDE_HOST; side <= request.main_side; side++)
        if (!place_temporaries(plan, side, error))
            return false;
    return true;
}

void plan_free(MemoryPlan *plan) {
    for (Side side = 0; side < SIDE_COUNT; side++) {
        free(plan->sides[side].states);
        for (int slot = 0; slot < BATCH_SLOTS; slot++)
            free(plan->sides[side].inputs[slot]);
    }
    for (int id = 0; id < DLC_PHASE_COUNT; id++) {
        free(plan->phases[id].offsets);
        free(plan->phases[id].mirrors);
    }
    *plan = (MemoryPlan){0};
}

void plan_addresses(const MemoryPlan *plan, DlcPhaseId phase, int slot, char *const bases[SIDE_COUNT],
                    void **addresses) {
    const DlcPhase *tables = &plan->request.phases[phase];
    for (int64_t i = 0; i < tables->buffer_count; i++) {
        const DlcBuffer *buffer = &tables->buffers[i];
        Side side = buffer_side(buffer);
        int64_t offset = buffer->kind == DLC_BUFFER_INPUT ? plan->sides[side].inputs[slot][buffer->index]
                                                          : plan->phases[phase].offsets[i];
        addresses[i] = offset == PLAN_ABSENT ? (void *)buffer->data : bases[side] + offset;
    }
}
