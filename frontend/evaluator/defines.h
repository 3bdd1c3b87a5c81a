// The values that -D gives to constants.
//
// A word is an expression only if each name in it is the program's own, or one of the language's five values. Any other
// word is a string, so a command line keeps its meaning when the library gains a name. `-D act=gelu` works all the
// same, since such a string also stands for the library's function of that name.
#pragma once

#include "frontend/evaluator/evaluator.h"

// What -D gives the constant of that full name, or else `own`, the value that it is declared with.
Value defines_value(Evaluator *ev, Scope *scope, const char *name, Value own);

// The function or the layer that the value stands for, if it is such a string. Otherwise the value itself.
Value defines_as_function(Evaluator *ev, Value value);

// Fails if a -D names no constant. The run has ended.
void defines_require_used(Evaluator *ev);
