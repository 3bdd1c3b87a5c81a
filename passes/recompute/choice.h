// Which activations to recompute, as a ladder of ever dearer choices that need ever less memory.
#pragma once

#include "passes/cut.h"

typedef struct Ladder Ladder;

// How many nodes come before the backward pass.
int graph_forward_count(const Graph *graph);

// `graph` is a differentiated training step. Sizes are taken at `rows`.
Ladder *ladder_create(const Graph *graph, int64_t rows);

// The number of the top rung. Rung 0 recomputes nothing.
int ladder_height(const Ladder *ladder);

// By id: CUT_REDONE for each node that the backward pass computes again on this rung.
const CutChoice *ladder_choices(const Ladder *ladder, int rung);

// The same for what is worth doing without a limit: elementwise work, where it saves much memory for next to no time.
// NULL if it would not.
const CutChoice *ladder_thrifty_choices(const Ladder *ladder);
