#include "passes/evaluation/widen.h"

#include "ir/build.h"
#include "ir/inspect.h"
#include "ir/rewrite.h"
#include "ir/scan.h"

Type wide_type(Type type) {
    if (type == TYPE_F32)
        return TYPE_F64;
    return type == TYPE_I32 ? TYPE_I64 : type;
}

// For an op that exists only in 32 bits.
static Node *compute_narrow(Graph *into, const Node *old, Node *const *operands) {
    Node **narrow = NEW_ARRAY(into->arena, Node *, old->operand_count);
    for (int i = 0; i < old->operand_count; i++)
        narrow[i] = graph_cast(into, operands[i], old->operands[i]->type);
    return graph_clone(into, old, narrow);
}

Node *graph_widen(Graph *into, const Node *old, Node *const *operands) {
    Node wide = *old;
    wide.type = wide_type(old->type);
    wide.operands = (Node **)operands;
    if (old->op == OP_CAST)
        return graph_cast(into, operands[0], wide.type);
    if (old->op == OP_CONTRACT)
        return graph_reduce(into, OP_SUM, graph_binary(into, OP_MUL, operands[0], operands[1]), old->attr.axes);
    if (op_finds_position(old->op) || old->op == OP_ARGSORT) // they compare in 64 bits, but count in 32
        return graph_cast(into, graph_clone(into, old, operands), wide.type);
    bool has_wide_form = !node_is_scan(old) && !node_flaw(&wide);
    return has_wide_form ? graph_add(into, &wide) : graph_cast(into, compute_narrow(into, old, operands), wide.type);
}
