// The loop that most passes share: copy a graph, node by node, replacing some on the way.
#pragma once

#include "ir/model.h"

// Gives the node of `into` that stands for `old`, or NULL for a plain copy. `operands` are the old node's operands as
// they are in `into`, whose origin is already the old node's.
typedef Node *Rewriter(Graph *into, const Node *old, Node *const *operands, void *context);

// Nodes that no result needs, before or after, are left out. The order, the names and the simplifier carry over.
// `rewriter` may be NULL.
Graph *graph_rewrite(const Graph *graph, Rewriter *rewriter, void *context);

// Replaces each of the model's graphs by its rewrite.
void model_rewrite(Model *model, Rewriter *rewriter, void *context);

// A node like `old`, with other operands.
Node *graph_clone(Graph *into, const Node *old, Node *const *operands);

// For a pass that needs a loop of its own: the empty graph that graph_rewrite starts from, its step for one node, and
// its last step, which prunes `into` and gives it back. `map` gives, by id, what stands for each old node.
Graph *graph_successor(const Graph *graph);
Node *graph_carry(Graph *into, const Node *old, Node *const *map, Rewriter *rewriter, void *context);
Graph *graph_carry_results(Graph *into, const Graph *old, Node *const *map);

// Gives the node the old one's name, unless it has one. A constant gets none, since unrelated code shares it.
Node *node_inherit_name(Node *node, const Node *old);
