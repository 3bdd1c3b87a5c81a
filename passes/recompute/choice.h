// Which activations to recompute. One number, the effort, sets the trade-off: more of it redoes more work, and needs
// less memory.
#pragma once

#include "passes/analysis/cut.h"

typedef struct Tradeoff Tradeoff;

// How many nodes come before the backward pass.
int graph_forward_count(const Graph *graph);

// `graph` is a differentiated training step. Sizes are taken at `rows`.
Tradeoff *tradeoff_create(const Graph *graph, int64_t rows);

// Efforts go from 0, which recomputes nothing, to this.
int tradeoff_most_effort(const Tradeoff *tradeoff);

// By id: CUT_REDONE for each node that the backward pass computes again at this effort.
const CutChoice *tradeoff_choices(const Tradeoff *tradeoff, int effort);

// The same for what is worth doing without a limit: elementwise work, where it saves much memory for next to no time.
// NULL if it would not.
const CutChoice *tradeoff_thrifty_choices(const Tradeoff *tradeoff);
