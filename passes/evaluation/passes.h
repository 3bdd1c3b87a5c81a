// Evaluation, which sees a data set a batch at a time, and gives what one batch of all rows would.
#pragma once

#include "passes/base/compilation.h"

// Rewrites the loss, and the scalars that metrics name, as metrics over all rows.
bool pass_exact_scalars(Model *model, const PassOptions *options);

// Splits the EVAL graph into what runs with each batch and the METRICS graph, and removes every JOIN.
bool pass_split_metrics(Model *model, const PassOptions *options);

// Says in the model whether evaluation and prediction can take a batch in parts.
bool pass_split_inference(Model *model, const PassOptions *options);

// Makes the VALIDATE graph, if the model keeps a moving average.
bool pass_average_weights(Model *model, const PassOptions *options);
