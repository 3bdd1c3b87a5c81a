// Sizes that the program declares, and the inputs that give them their values.
#pragma once

#include "frontend/evaluator/evaluator.h"

// Carries out a `size` statement, and gives the size.
Value sizes_declare(Evaluator *ev, Scope *scope, const Syntax *statement);

bool sizes_is_declared(const Model *model, Dim size);

// Whether a <= b always, or else at some sizes, if the executable can check it: it checks nothing about rows.
bool sizes_may_fit(Dim a, Dim b);

// Fails if the size has grown past the limits on formulas.
void sizes_check_formula(Evaluator *ev, Dim size);

// For a tensor that is made of sizes and numbers alone, the range of each size in it. Otherwise NULL.
const char *sizes_ranges_text(Evaluator *ev, const Node *x);

// Fails unless some input has an axis of each declared size.
void sizes_require_inputs(Evaluator *ev);

// Each row's own length along an axis of an input, or along its first run-time size if `axis` is none. The runtime
// gives it as one more input.
Value sizes_lengths(Evaluator *ev, Argument input, Argument axis);
