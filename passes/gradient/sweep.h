// One walk back through a graph, in which each node hands its gradient on to its operands.
#pragma once

#include "passes/gradient/masked.h"
#include "passes/gradient/sum.h"

// Its arrays are by id, for the nodes that the graph had when it began.
typedef struct {
    Graph *graph;
    int count;
    int64_t batch_size;
    const bool *active; // a gradient passes from the node to a leaf whose gradient is wanted
    Masks masks;
    const int *uses;
    GradientSum *sums;
    Node **gradients; // once the walk has passed the node; NULL where none reaches it
} Sweep;

// That of the nodes which hand this one's gradient on.
Origin sweep_origin(const Node *node);

// Marks the nodes that pass a gradient to one that is marked.
void sweep_spread_activity(const Graph *graph, bool *active);

Sweep sweep_begin(Graph *graph, int64_t batch_size, const bool *active, Masks masks);

// Adds to a node's gradient, before the walk has come to it.
void sweep_add(Sweep *sweep, const Node *to, Node *gradient);

// Fills in the gradients. It changes the graph's origin.
void sweep_run(Sweep *sweep);
