// From the two runs' recordings to the model's tables and graphs.
#pragma once

#include "frontend/evaluator/evaluator.h"

// The run's nodes, with no results yet. What is rewritten from it lives as long as the model.
Graph recording_of(const Evaluator *ev);

// Fails unless the evaluation run declared the same weights as this one, for training, and froze the same ones.
void entries_compare_weights(Evaluator *training);

// Fills in the model's states, outputs, metrics and graphs.
void entries_build(const Evaluator *training);
