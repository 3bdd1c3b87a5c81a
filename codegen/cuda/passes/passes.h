// The GPU's own rewrites of a graph, which give contractions and sums the forms that it runs best.
#pragma once

#include "passes/base/compilation.h"

// Moves into each contraction the bias and the one tensor that are added to it, and the rounding that follows.
Graph *pass_fold_terms(const Compilation *compilation, const Target *target, const Graph *graph);

// Pads contractions with zeros, so that each row of each matrix starts at a multiple of 16 bytes.
Graph *pass_pad_products(const Compilation *compilation, const Target *target, const Graph *graph);

// Lets the work between two such products run at the padded width.
Graph *pass_keep_padding(const Compilation *compilation, const Target *target, const Graph *graph);

// The GPU's Target.reduce.
Node *reduce_on_gpu(const Compilation *compilation, Graph *graph, Op op, Node *x, AxisSet axes);
