// Takes one composite op apart.
#pragma once

#include "passes/base/compilation.h"

// `op` is SOFTMAX or LOG_SOFTMAX, and the rest is as for graph_softmax.
Node *decompose_softmax(Graph *graph, Op op, Node *x, AxisSet axes, bool zero_if_all_masked);

// As a Rewriter, for a node of a loop's body, which has no RANDOM.
Node *decompose_composite(Graph *graph, const Node *node, Node *const *in, const Model *model,
                          const PassOptions *options);

// Whether a ROW_SUMS has more rows than ids, and so is never made in full.
bool row_sums_are_sparse(const Node *node, const Model *model, const PassOptions *options);
