// Sharding: each rank holds only a piece of the optimiser's state, and perhaps of the weights.
#pragma once

#include "passes/base/compilation.h"

// Does nothing without --shard. It comes last of the passes that all targets share.
bool pass_shard(Model *model, const PassOptions *options);
