// Turns views into index arithmetic.
//
// A kernel starts with one loop for each axis. Reading through a reshape would then need a division, so the kernel is
// built again with that loop split in two, until no split would help:
//
//   for i < 12: x[i / 4, i % 4]    =>    for i < 3, j < 4: x[i, j]
#pragma once

#include "ir/graph.h"
#include "ir/kernel_build.h"

// A position in a tensor: an index for each axis.
typedef struct {
    Instr *along[MAX_RANK];
} Position;

// The loops that cover some axes, outermost first.
typedef struct {
    int loop_count;
    Dim extents[MAX_LOOPS];
    int axis_of[MAX_LOOPS];
} LoopNest;

// A loop for each axis whose size is not 1.
LoopNest nest_over(const Shape *shape);

// Gives the builder's kernel these loops, and gives the position that they visit.
Position nest_enter(const LoopNest *nest, KernelBuilder *builder);

// Splits the loop that the builder asked for. False if there is none.
bool nest_refine(LoopNest *nest, const KernelBuilder *builder);

// The position with 0 along each axis of size 1, which is how a broadcast reads.
Position position_within(KernelBuilder *builder, Position position, const Shape *shape);

// The element of the view's operand that the view shows at this position.
Position view_source(KernelBuilder *builder, const Node *view, Position position);

// The other way, through any number of PERMUTEs and RESHAPEs: where they show the element at this position of their
// base.
Position position_in_view(KernelBuilder *builder, const Node *view, Position position);
