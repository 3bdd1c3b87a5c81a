// The optimisers' learning rates, which the log shows.
#pragma once

#include "frontend/evaluator/evaluator.h"

// Lists the model's rates, and makes the RATES entry for those that are not constants. One that depends on the data or
// on a weight is left out, since only the training step knows it.
void rates_build(Evaluator *training);
