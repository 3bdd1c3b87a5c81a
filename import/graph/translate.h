// From a foreign graph to a program's terms.
#pragma once

#include "frontend/sources/library.h"
#include "import/graph/program.h"

// What a file leaves open about its inputs, and one way to settle it.
typedef struct {
    RowsKind rows;
    bool merges_sizes; // two symbols with one value in the example are one size
    int64_t bound;     // for the sizes that have none, or 0 for the usual one
} Guess;

// `training` is NULL, or the same model exported in training mode. The program has refusals if it is incomplete.
Program *translate(Arena *arena, const Library *library, const ForeignGraph *graph, const ForeignGraph *training,
                   Guess guess);
