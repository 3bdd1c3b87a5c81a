// The rest of a training step, after the loss: gradients, clipping, the optimisers and the moving average.
#pragma once

#include "frontend/evaluator/evaluator.h"

// Records the step, as the `latest` value of each weight and slot. The arithmetic is in std/optimizers.dl.
void update_record(Evaluator *ev);

// A new slot of a weight, named "<prefix>.<the weight's name>" and filled with `first` before training. It has the
// weight's shape, unless `first` is a tensor.
Node *update_add_slot(Evaluator *ev, const Node *weight, DlcStateRole role, const char *prefix, Value first);

// The ids with which the loss looks rows of the weight up, as a list. None if it uses the weight in any other way.
Value update_lookups(Evaluator *ev, const Node *weight);

// Likewise, but also none unless a step gains by visiting those rows alone.
Value update_few_lookups(Evaluator *ev, const Node *weight);
