// Gives products, sums and calls their operands in the shapes and the memory that their kernels want.
#pragma once

#include "passes/base/compilation.h"

// For a target that skips them: makes zeros of the rows that go into a product, and whose results nothing needs.
Graph *pass_zero_dead_rows(const Compilation *compilation, const Graph *graph);

// Leaves claimed attention with operands that strides lead through, and with only the sums that its kernels can do.
Graph *pass_prepare_attention(const Compilation *compilation, const Graph *graph);

// In inference, for a target that wants it: moves what scales each channel of a convolution into its weight.
Graph *pass_fold_channel_scales(const Compilation *compilation, const Graph *graph);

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
