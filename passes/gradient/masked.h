// Keeps the rows that a mask leaves out from spoiling a product's gradient.
//
//   loss = sum(where(valid, x @ w, 0))   =>   gradient for w: contract(finite part of x, dy)
//
// CHAIN stops NaN element by element, but a product's kernels have no time for such a test. So where x may hold NaN or
// infinity, and only masks read the product, those elements of x count as zero. Had one been in a row that counts, the
// loss itself would show it. The copy of x is not free, so no other product gets one.
#pragma once

#include "ir/graph.h"

// Each is by id.
typedef struct {
    bool *may_be_non_finite;
    bool *is_data;    // the data decides it, without any trained weight
    bool *is_reached; // by the loss's gradient
    bool *is_exposed; // on some way that passes no `where` whose condition is data
} Masks;

// `active` says, by id, which nodes depend on a trained weight.
Masks masks_find(const Graph *graph, const Node *loss, const bool *active);

// The same within the body of `leader`'s loop, whose results in `graph` all come before the id `end`.
Masks masks_find_in_loop(const Graph *graph, const Masks *outer, Node *const *leaders, const Node *leader, int end,
                         const bool *active);

// The node from which to derive that operand's gradient: `node`, or a stand-in whose other operand is finite.
Node *masks_protect(Graph *graph, const Masks *masks, Node *node, int operand);
