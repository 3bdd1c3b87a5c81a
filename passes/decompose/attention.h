// Takes attention's ops apart, for a target that does not claim them.
#pragma once

#include "ir/graph.h"

// As a Rewriter, for a node that op_is_attention.
Node *take_attention_apart(Graph *graph, const Node *node, Node *const *in);
