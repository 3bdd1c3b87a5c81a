// A training step that takes its batch in parts: one after another, or one on each rank.
#pragma once

#include "passes/base/compilation.h"

// Makes the entries that take a training step in micro-batches, or says in the model why there can be none.
bool pass_split_batches(Model *model, const PassOptions *options);

// Makes the entry `shard`: the training step of one among several ranks. Also lets ranks take micro-batches.
bool pass_partition(Model *model, const PassOptions *options);
