// Finds the layers that can be merged, and the nodes of the backward pass that belong to them.
#pragma once

#include "passes/base/compilation.h"

enum { MOST_MEMBERS = 8 };

typedef enum { MERGE_FORWARD, MERGE_INPUT_GRADIENT, MERGE_WEIGHT_GRADIENT, MERGE_BIAS_GRADIENT } MergeKind;

// Contractions that differ only along `axis`, which counts the layers' outputs. For the biases' gradient, they are
// those of the weights'.
typedef struct {
    MergeKind kind;
    int axis, count;
    const Node *members[MOST_MEMBERS];
    const Node *biases[MOST_MEMBERS]; // forward: the state that each adds, or NULL
    int depth;                        // forward: how many layers come before
    Node *merged;                     // once it has been made
} Merge;

// What becomes of an old node.
typedef struct {
    Merge *merge; // of which it is part number `part`; or NULL
    int part;
    bool vanishes; // a term of a sum, which another term now includes
} Fate;

// By id, or NULL if nothing merges.
const Fate *find_merges(const Model *model, const PassOptions *options, const Graph *graph);
