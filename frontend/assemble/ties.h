// The further names under which a file may hold an instance or a weight: see DlcTie.
#pragma once

#include "frontend/evaluator/evaluator.h"

// Lists them in the model. Fails if a name of `also_save_as` is taken.
void ties_find(Evaluator *training);
