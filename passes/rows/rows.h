// How each op treats the rows of a batch, which decides whether it can run on some of the rows at a time.
// Metrics, which see the data set a batch at a time, micro-batches and the partitioning over ranks all rest on this.
//
// A shard of a value is what the same graph computes from some of the rows. The `reach` column of ops.def says which
// axes an op leaves apart, so no op can be taken for row-wise by omission.
#pragma once

#include "ir/graph.h"
#include "passes/rows/blocks.h"

typedef enum {
    ROWS_NONE,    // the shape has no `batch`, and every shard has the whole value
    ROWS_APART,   // a shard has its own rows of the value
    ROWS_REDUCED, // the shape has no `batch`, and the value is the shards' values combined: see rows_combiner
    ROWS_MIXED,   // it takes all rows at once
} RowKind;

typedef struct {
    RowKind kind;
    int axis; // these two are for ROWS_APART
    Blocks blocks;
} Rows;

// `known` has each operand's answer, by id. An operand without `batch` is taken to be whole, so a caller must complete
// a ROWS_REDUCED value before its use. It must also see to SIZE and to IOTA over `batch`, which count the whole batch.
// A SCATTER that is ROWS_REDUCED has its base counted once.
Rows rows_of(Arena *arena, const Node *node, const Rows *known);

// How a value that was computed from all rows at once can be cut into shards: as one block, if at all.
Rows rows_of_whole(Arena *arena, const Node *node);

// For a value that is the same all along its batch axis, or that nothing says how to cut.
Rows rows_uniform(Arena *arena, const Node *node);

// ADD, MAXIMUM or MINIMUM.
Op rows_combiner(const Node *reduced);
