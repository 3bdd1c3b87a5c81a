// For passes that match chains of nodes from the top down.
#pragma once

#include "ir/graph.h"

// By id: the node that reads each, if exactly one does, once, and it is no result. Otherwise NULL.
const Node **find_sole_readers(const Graph *graph);

// The other operand of a binary node.
static inline const Node *other_operand(const Node *binary, const Node *operand) {
    return binary->operands[binary->operands[0] == operand];
}

// Whether the reshape only adds or removes axes of size 1.
bool reshape_keeps_long_axes(const Node *reshape);

// The first node that is not a reshape.
const Node *without_reshapes(const Node *node);
