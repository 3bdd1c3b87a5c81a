// Chooses the values that are rounded. They are the activations that would reach memory on any target: what products
// take and give, and what must wait for a later product and cannot cheaply be computed again.
#pragma once

#include "passes/precision/roles.h"

typedef struct {
    bool is_rounded;    // all its readers see the narrow value
    bool wanted_narrow; // a product reads it so, even if its other readers do not
    const Node *bias;   // for an ADD that ends a product: the operand that it takes rounded
} Rounding;

// By id. `outer` is the choice in the graph around a loop's body, or NULL for an entry.
const Rounding *choose_roundings(const Roles *roles, const Rounding *outer);

// Whether it only names or gathers its operands' elements, so that a narrow one can be made of narrow ones.
bool node_only_moves(const Node *node);
