// Runs a graph by the plainest means, one whole node after another. It defines what the ops mean, and the tests hold
// the passes and both back ends to it.
#pragma once

#include "ir/model.h"

// A row-major array. Elements of every type are held as doubles.
typedef struct {
    int64_t rank, dims[MAX_RANK], count;
    double *data;
} Array;

// What the leaves read.
typedef struct {
    DlcTask task;
    bool is_shared;                           // the graph is that of an entry with DLC_ENTRY_SHARED
    int64_t rows;                             // in a shared entry, this rank's
    int64_t declared[DLC_MAX_DECLARED_SIZES]; // the value of each declared size
    bool in_double;                           // f32 results are not rounded, as finite differences need
    double **inputs, **states, **partials;    // each one's elements, by number
    const double *flags;
    int32_t control[DLC_CONTROL_COUNT];
    DlcFault fault; // set by the first CHECK that fails
} Environment;

// The value of each node that a result needs, by id. The graph may have any op but GRADIENT. JOIN takes the batch to be
// all rows.
Array *graph_interpret(Arena *arena, const Graph *graph, Environment *environment);

// The same for several ranks that run a shared entry in step, each with its environment. Gives the values by rank.
Array **graph_interpret_ranks(Arena *arena, const Graph *graph, Environment *environments, int ranks);
