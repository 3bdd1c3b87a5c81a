// Finds where a text's positions lie in each value of a graph, and what else the value depends on.
#pragma once

#include "ir/model.h"

// An axis that counts positions. A reshape may have merged it with others: its size is outer * count * inner.
typedef struct {
    Dim outer, count, inner; // all zero for any other axis
} PositionAxis;

typedef struct {
    PositionAxis along[MAX_RANK];
    bool changes;    // from one step of generation to the next
    bool has_memory; // its earlier positions cannot be computed again: it reads the tokens, or carries a total
} PositionFacts;

// By id.
PositionFacts *find_positions(Arena *arena, const Model *model, const Graph *graph);

static inline bool counts_positions(const PositionAxis *axis) {
    return !dim_is(axis->count, 0);
}

static inline bool is_merged(const PositionAxis *axis) {
    return !dim_is(axis->outer, 1) || !dim_is(axis->inner, 1);
}

// Where the positions of axis `axis` of `from` lie in `to`, which is a reshape of it. Gives the axis, or -1 if they are
// spread over several.
int reshape_positions(const Shape *from, const Shape *to, int axis, PositionAxis *positions);

// Whether the node is the input that `lengths` gives for the tokens.
bool is_length_of_tokens(const Model *model, const Node *node);
