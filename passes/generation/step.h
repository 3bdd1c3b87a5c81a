// Builds a step of generation from what requests.c has asked of each node.
#pragma once

#include "passes/generation/requests.h"

typedef struct {
    Graph *start; // fills the states that are the same at every step. NULL if there are none.
    Graph *step;  // its one output is the last position's logits, [batch, vocabulary]
} GenerationGraphs;

// Adds the states that it needs to the model.
GenerationGraphs build_generation(Model *model, const Graph *graph, const Requests *requests);
