#include "passes/metrics/widen.h"

#include "ir/build.h"
#include "ir/rewrite.h"

Type wide_type(Type type) {
    return type == TYPE_F32 ? TYPE_F64 : type == TYPE_I32 ? TYPE_I64 : type;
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
    switch (old->op) {
    case OP_CAST: return graph_cast(into, operands[0], wide.type);
    case OP_CONTRACT:
        return graph_reduce(into, OP_SUM, graph_binary(into, OP_MUL, operands[0], operands[1]), old->attr.axes);
    case OP_ARGMAX:
    case OP_ARGMIN:
    case OP_ARGSORT: return graph_cast(into, graph_clone(into, old, operands), wide.type);
    case OP_SCAN_LAST:
    case OP_SCAN_STACK:
    case OP_RANDOM:
    case OP_HASH:
    case OP_COMPONENTS:
    case OP_RECTANGLES:
    case OP_ATTENTION_LSE:
    case OP_ATTENTION:
    case OP_CONV:
    case OP_CONV_INPUT:
    case OP_CONV_WEIGHT: return graph_cast(into, compute_narrow(into, old, operands), wide.type);
    default: return graph_clone(into, &wide, operands);
    }
}
