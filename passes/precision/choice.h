// Chooses the values that are rounded. They are the activations that would reach memory on any target: what products
// take and give, and what must wait for a later product and cannot cheaply be computed again.
//
// The errors of a residual stream would add up, layer by layer. So after a few roundings it goes on in f32, and only
// the copy that waits for the backward pass is narrow.
#pragma once

#include "passes/precision/roles.h"

typedef struct {
    bool is_rounded;    // all its readers see the narrow value
    bool wanted_narrow; // a product reads it so, even if its other readers do not
    bool is_saved;      // only the backward pass sees the narrow value
    const Node *bias;   // for an ADD that ends a product: the operand that it takes rounded
} Rounding;

// By id. `outer` is the choice in the graph around a loop's body, or NULL for an entry.
const Rounding *choose_roundings(const Roles *roles, const Rounding *outer);

// Whether its readers can compute it themselves, from its operands.
bool node_can_be_redone(const Node *node);

// Whether it only names or gathers its operands' elements, so that a narrow one can be made of narrow ones.
bool node_only_moves(const Node *node);
