#include "ir/op.h"

#include "ir/op_cases.h"
#include "support/diagnostic.h"

static const struct {
    const char *name;
    OpClass class;
    int operands;
    OpTypes types;
    int cost;
    OpGradient gradient;
    OpReach reach;
    OpRestricted restricted;
} ops[] = {
#define OP(name, spelling, class, operands, types, cost, gradient, reach, restricted)                                  \
    {spelling, CLASS_##class,       operands,      TYPES_##types,                                                      \
     cost,     GRADIENT_##gradient, REACH_##reach, RESTRICTED_##restricted},
#include "ir/ops.def"
};

const char *type_name(Type type) {
    return dlc_type_name(type);
}

int type_bytes(Type type) {
    return (int)dlc_type_bytes(type);
}

bool type_is_float(Type type) {
    return dlc_type_is_float(type);
}

bool type_is_narrow(Type type) {
    return type_is_float(type) && type_bytes(type) < type_bytes(TYPE_F32);
}

bool type_is_signed(Type type) {
    return dlc_type_facts(type)->kind == ELEMENT_SIGNED;
}

const char *op_name(Op op) {
    return ops[op].name;
}

OpClass op_class(Op op) {
    return ops[op].class;
}

int op_operand_count(Op op) {
    return ops[op].operands;
}

OpTypes op_types(Op op) {
    return ops[op].types;
}

int op_cost(Op op) {
    return ops[op].cost;
}

OpGradient op_gradient(Op op) {
    return ops[op].gradient;
}

OpReach op_reach(Op op) {
    return ops[op].reach;
}

OpRestricted op_restricted(Op op) {
    return ops[op].restricted;
}

Op op_combiner(Op reduction) {
    switch (reduction) {
    case OP_SUM: return OP_ADD;
    case OP_MAX:
    case OP_ARGMAX: return OP_MAXIMUM;
    case OP_MIN:
    case OP_ARGMIN: return OP_MINIMUM;
#define OP(...) CASE_UNLESS_CLASS(REDUCTION, __VA_ARGS__)
#include "ir/ops.def"
    case OP_COUNT: break;
    }
    INTERNAL_ERROR("%s is no reduction", op_name(reduction));
}

bool op_finds_position(Op op) {
    return op == OP_ARGMAX || op == OP_ARGMIN;
}

bool op_moves_data(Op op) {
    return op == OP_TRANSFER || op == OP_ALL_SUM || op == OP_ALL_GATHER || op == OP_SCATTER_SUM;
}

bool op_only_places(Op op) {
    return op == OP_CONCAT || op == OP_SPLICE || op == OP_TAPE || op == OP_RECORD || op == OP_REPEAT || op == OP_REWIND;
}

bool op_is_decoder(Op op) {
    return op == OP_SUPPRESS || op == OP_COMPONENTS || op == OP_RECTANGLES;
}

bool op_is_convolution(Op op) {
    return op == OP_CONV || op == OP_CONV_INPUT || op == OP_CONV_WEIGHT;
}

bool op_is_call(Op op) {
    return op == OP_ARGSORT || op_is_decoder(op) || op_class(op) == CLASS_COMPOSITE;
}

bool op_needs_dense_arrays(Op op) {
    return op_moves_data(op) || op_is_call(op);
}

bool op_is_opaque(Op op) {
    return op_class(op) == CLASS_OPAQUE || op_is_call(op);
}

bool op_is_host_only(Op op) {
    return op == OP_COMPONENTS || op == OP_RECTANGLES;
}
