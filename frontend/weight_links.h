// What loading weights needs to know of a program besides its weights' own names and shapes.
#pragma once

#include "frontend/evaluator.h"

// Lists in the model the further names of instances and weights: see DlcTie.
void links_find_ties(Evaluator *training);

// Lists in the model the weights that give each input's numbers their meaning: see DlcInputLink. It reads the graphs.
void links_find_inputs(Evaluator *training);
