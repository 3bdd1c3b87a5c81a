// The table of layers that `dlc --summary` prints.
#pragma once

#include "frontend/evaluator/evaluator.h"

// The floating-point operations, for one row, in the matrix products and convolutions recorded so far.
double summary_flops(Evaluator *ev);

// A line for each named instance and each weight outside one, and then the totals. The run has ended.
void summary_print(Evaluator *ev, Text *out);
