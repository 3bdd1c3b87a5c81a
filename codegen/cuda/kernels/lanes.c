#include "codegen/cuda/kernels/lanes.h"

#include "common/macros.h"

#include <math.h>

Spread index_spread(const Lanes *lanes, const Index *index) {
    int differing = 0;
    bool is_consecutive = poly_is_multiple(index->constant, lanes->count);
    for (const Term *term = index->terms; term && term < index->terms + index->term_count; term++) {
        Spread spread = lanes->spreads[term->atom->id];
        differing += spread != SPREAD_UNIFORM;
        if (spread == SPREAD_UNIFORM)
            is_consecutive &= dim_multiple(term->coefficient) % lanes->count == 0;
        else
            is_consecutive &= spread == SPREAD_CONSECUTIVE && dim_is(term->coefficient, 1);
    }
    if (differing == 0)
        return SPREAD_UNIFORM;
    return differing == 1 && is_consecutive ? SPREAD_CONSECUTIVE : SPREAD_VARYING;
}

// Whether this compares consecutive values with a bound that never falls among them, as the edge of padding may.
static bool is_uniform_comparison(const Lanes *lanes, const Instr *instr) {
    if (instr->kind != INSTR_SCALAR || (instr->op != OP_LT && instr->op != OP_LE))
        return false;
    int side = instr->operands[0]->kind == INSTR_CONSTANT ? 0 : 1;
    const Instr *bound = instr->operands[side];
    if (bound->kind != INSTR_CONSTANT || lanes->spreads[instr->operands[1 - side]->id] != SPREAD_CONSECUTIVE)
        return false;
    bool bound_goes_below = (instr->op == OP_LE) == (side == 1);
    return fmod(bound->number + bound_goes_below, lanes->count) == 0;
}

bool held_by_lane(const Lanes *lanes, const Instr *instr) {
    const Kernel *kernel = lanes->call->kernel;
    LoopSet loops = kernel->parallel | (instr->kind == INSTR_KEEP ? kernel->stages.items[instr->stage].loops : 0);
    return lanes->loop != NO_LOOP && HAS_BIT(loops, lanes->loop);
}

static Spread instr_spread(const Lanes *lanes, const Instr *instr) {
    Spread index = index_spread(lanes, &instr->index);
    switch (instr->kind) {
    case INSTR_LOOP: return instr->loop == lanes->loop ? SPREAD_CONSECUTIVE : SPREAD_UNIFORM;
    case INSTR_INDEX: return index;
    case INSTR_REDUCE:
    case INSTR_KEEP:
    case INSTR_SCAN: return held_by_lane(lanes, instr) ? SPREAD_VARYING : SPREAD_UNIFORM;
    default: break;
    }
    if (instr->kind == INSTR_DIVIDE && index == SPREAD_CONSECUTIVE && dim_multiple(instr->divisor) % lanes->count == 0)
        return SPREAD_UNIFORM;
    if (is_uniform_comparison(lanes, instr))
        return SPREAD_UNIFORM;
    bool varies = index != SPREAD_UNIFORM || (instr->guard && lanes->spreads[instr->guard->id] != SPREAD_UNIFORM);
    for (int i = 0; i < COUNT_OF(instr->operands) && instr->operands[i]; i++)
        varies |= lanes->spreads[instr->operands[i]->id] != SPREAD_UNIFORM;
    return varies ? SPREAD_VARYING : SPREAD_UNIFORM;
}

bool is_packed(const Lanes *lanes, const Instr *access) {
    bool is_aligned = argument_is_aligned(lanes->call, access->argument, lanes->count);
    return index_spread(lanes, &access->index) == SPREAD_CONSECUTIVE && is_aligned && !is_combining_store(access) &&
           (!access->guard || lanes->spreads[access->guard->id] == SPREAD_UNIFORM);
}

Lanes find_lanes(const Call *call, int loop, int count) {
    Lanes lanes = {call, loop, count, NEW_ARRAY(call->arena, Spread, call->kernel->instrs.count)};
    FOR_EACH (instr, call->kernel->instrs)
        lanes.spreads[(*instr)->id] = instr_spread(&lanes, *instr);
    return lanes;
}
