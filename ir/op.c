#include "ir/op.h"

static const struct {
    const char *name;
    OpClass class;
    int operands, cost;
    OpGradient gradient;
    OpReach reach;
} ops[] = {
#define OP(name, spelling, class, operands, cost, gradient, reach)                                                     \
    {spelling, CLASS_##class, operands, cost, GRADIENT_##gradient, REACH_##reach},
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

int op_cost(Op op) {
    return ops[op].cost;
}

OpGradient op_gradient(Op op) {
    return ops[op].gradient;
}

OpReach op_reach(Op op) {
    return ops[op].reach;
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
