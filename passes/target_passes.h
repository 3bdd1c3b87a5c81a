// The graph passes that depend on the target, in the order in which they run. Each makes new graphs.
#pragma once

#include "passes/pipeline.h"

// The axes of a convolution's contraction.
enum { CONV_AXIS_N, CONV_AXIS_H, CONV_AXIS_W, CONV_AXIS_KH, CONV_AXIS_KW, CONV_AXIS_C, CONV_AXIS_GROUP, CONV_AXIS_O };

enum {
    SMALLEST_SPLIT = 32768, // elements; less work is not worth a second kernel to share it out
    ENOUGH_ROWS = 16,       // independent pieces of work, to occupy the threads
    // In the units of op_cost: the most that readers redo of an f32 that follows from narrow values, not to store it.
    MOST_COST_FROM_NARROW = 64,
};

// The number of elements along those axes, at the program's own batch size.
static inline int64_t likely_extent(const Compilation *compilation, const Shape *shape, AxisSet axes) {
    return dim_at(shape_extent(shape, axes), compilation->model->batch_size);
}

// Replaces the results of each loop by its body, between tapes.
Graph *pass_expand_scans(const Compilation *compilation, const Graph *graph);

// Takes apart each composite op that the target does not claim, but for the convolutions, which wait for their places.
// Without a target, none is claimed.
bool pass_decompose(Compilation *compilation);

// For a target that skips them: makes zeros of the rows that go into a product, and whose results nothing needs.
Graph *pass_zero_dead_rows(const Compilation *compilation, const Graph *graph);

// Leaves claimed attention with operands that strides lead through, and with only the sums that its kernels can do.
Graph *pass_prepare_attention(const Compilation *compilation, const Graph *graph);

// Turns each convolution that is not claimed into a contraction over windows of a padded, channels-last tensor.
Graph *pass_lower_convolutions(const Compilation *compilation, const Graph *graph);

// Leaves only the contractions that a matrix kernel suits, and splits long sums so that they can run in parallel.
Graph *pass_shape_sums(const Compilation *compilation, const Graph *graph);

// Inserts a COPY wherever a kernel needs its operand or its result in memory of a certain form. Afterwards:
// - each result is a COPY of its own, and so is the operand of a call or a transfer, and a scatter's base, unless
//   it updates a state in place, alone or in a chain of scatters;
// - a scatter that `only_fills` is there for another to build on;
// - a sort runs along the last axis;
// - each part of a concatenation or a tape can be computed straight into its place there;
// - each operand of a contraction is an affine view of something that can be stored.
Graph *pass_insert_copies(const Compilation *compilation, const Graph *graph);
