// Sharding: each rank holds only a piece of the optimiser's state, and perhaps of the weights.
#pragma once

#include "passes/pipeline.h"

// Does nothing without --shard. It comes last of the passes that all targets share.
bool pass_shard(Model *model, const PassOptions *options);

// Whether the node makes a value whole from the ranks' pieces. A schedule keeps that only while it is in use, and may
// gather it again, so it costs no memory between its uses.
static inline bool gathers_pieces(const Node *node) {
    return node->op == OP_ALL_GATHER && !dim_is(node->attr.size, 0);
}
