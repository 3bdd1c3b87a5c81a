// What micro-batches and shards share: computing on a part of a batch's rows what the whole batch would give.
#pragma once

#include "passes/rows/rows.h"

// A ROWS_APART value as [batch, each row's elements], in which the parts lie end to end; and that in `old`'s shape
// again.
Shape part_rows_shape(const Node *node);
Node *part_rows_first(Graph *graph, Node *x, Rows rows);
Node *part_rows_back(Graph *graph, Node *x, const Node *old, Rows rows);

// What stands for a SIZE, and for an IOTA over `batch` in a part that begins at the control `start`.
Node *part_size(Graph *graph, const Node *size);
Node *part_iota(Graph *graph, const Node *iota, DlcControl start);

// The part's share of a ROWS_REDUCED node. Only the first part counts what a scatter adds to.
Node *part_share(Graph *graph, const Node *old, Node *const *operands, DlcControl start);

// Puts off combining the parts' sums past what is linear in them, which becomes ROWS_REDUCED too. A weight that is used
// twice then has one sum, in its own layout. Gives, by id, the nodes that need no combining any more.
const bool *parts_defer_sums(const Graph *graph, Rows *rows);
