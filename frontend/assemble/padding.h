// What the runtime pads each input's short lists with.
#pragma once

#include "frontend/evaluator/evaluator.h"

// Once the entries are built: gives an input that is a loss's target the loss's `ignore_index` as its padding, so that
// padding is not taken for class 0. Where the program needs it to be 0, gives the input a warning instead.
void padding_choose(const Evaluator *training);
