// What to write in place of the names that PyTorch has and the library lacks.
#pragma once

#include "frontend/evaluator/scope.h"

// What to add to the error that the name or the member is unknown, such as "; write x.ndim". NULL if PyTorch has no
// such name, as far as is known here.
const char *pytorch_hint(Evaluator *ev, const char *name);
