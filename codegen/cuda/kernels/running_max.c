#include "codegen/cuda/kernels/running_max.h"

#include <math.h>

static bool is_op(const Instr *instr, InstrKind kind, Op op) {
    return instr->kind == kind && instr->op == op && instr->type == TYPE_F32;
}

// Of select(condition, x, fill), gives x and sets the condition. Anything else is given back, with no condition.
static const Instr *unmasked(const Instr *value, double fill, const Instr **condition) {
    bool is_masked = is_op(value, INSTR_SCALAR, OP_SELECT) && value->operands[2]->kind == INSTR_CONSTANT &&
                     value->operands[2]->number == fill;
    *condition = is_masked ? value->operands[0] : NULL;
    return is_masked ? value->operands[1] : value;
}

// The maximum, if `term` is exp(x - the maximum of x), or NULL. Both may leave out the same padding.
static const Instr *maximum_in(const Instr *term) {
    const Instr *summed_where, *searched_where, *power = unmasked(term, 0, &summed_where);
    if (!is_op(power, INSTR_SCALAR, OP_EXP) || !is_op(power->operands[0], INSTR_SCALAR, OP_SUB))
        return NULL;
    const Instr *x = power->operands[0]->operands[0], *maximum = power->operands[0]->operands[1];
    if (!is_op(maximum, INSTR_REDUCE, OP_MAX))
        return NULL;
    if (!summed_where)
        return maximum->operands[0] == x ? maximum : NULL;
    const Instr *searched = unmasked(maximum->operands[0], -INFINITY, &searched_where);
    return searched == x && searched_where == summed_where ? maximum : NULL;
}

RunningMax find_running_max(const Kernel *kernel, int stage) {
    const RunningMax none = {0};
    if (stage + 1 >= kernel->stages.count)
        return none;
    const Stage *first = &kernel->stages.items[stage], *second = first + 1;
    if (!first->loops || second->loops != first->loops || second->effects.count != 1)
        return none;
    const Instr *sum = second->effects.items[0];
    const Instr *maximum = is_op(sum, INSTR_REDUCE, OP_SUM) ? maximum_in(sum->operands[0]) : NULL;
    return maximum && maximum->stage == stage ? (RunningMax){maximum, sum} : none;
}
