// Takes one composite op apart.
#pragma once

#include "passes/pipeline.h"

// As a Rewriter, for a node of a loop's body, which has no RANDOM.
Node *decompose_composite(Graph *graph, const Node *node, Node *const *in, const Model *model,
                          const PassOptions *options);
