// Sizes that the program declares, and the inputs that give them their values.
#pragma once

#include "frontend/evaluator.h"

// Carries out a `size` statement, and gives the size.
Value sizes_declare(Evaluator *ev, Scope *scope, const Syntax *statement);

bool sizes_is_declared(const Model *model, Dim size);

// Fails unless some input has an axis of each declared size.
void sizes_require_inputs(Evaluator *ev);

// Each row's own length along an axis of an input, or along its first run-time size if `axis` is none. The runtime
// gives it as one more input.
Value sizes_lengths(Evaluator *ev, Argument input, Argument axis);
