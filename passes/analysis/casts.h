// The casts that `--precision` leaves in a graph, for the passes that come after it.
#pragma once

#include "ir/graph.h"

// In the units of op_cost: the most that readers redo of an f32 that follows from narrow values, not to store it.
enum { MOST_COST_FROM_NARROW = 64 };

static inline bool node_rounds(const Node *node) {
    return node->op == OP_CAST && type_is_narrow(node->type);
}

// A narrow value is widened as it is loaded, so this is as free as a view, and is never stored.
static inline bool node_widens(const Node *node) {
    return node->op == OP_CAST && type_is_narrow(node->operands[0]->type);
}

static inline bool node_is_free_to_read(const Node *node) {
    return op_class(node->op) == CLASS_VIEW || node_widens(node);
}

// The first node that is neither.
static inline const Node *stored_base(const Node *node) {
    while (node_is_free_to_read(node))
        node = node->operands[0];
    return node;
}
