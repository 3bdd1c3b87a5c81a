// What the elementwise ops compute, on single numbers. A double holds every value of every type but i64, of which it
// holds those below 2^53.
#pragma once

#include "ir/op.h"

// What CAST makes of a value of type `from`.
double scalar_cast(Type to, Type from, double x);

// An elementwise op other than CAST, whose result has type `type`. Floats are not rounded to it; integers wrap.
double scalar_apply(Op op, Type type, const double *operands);
