// A loop's gradient is a loop that runs the other way, whose carries are the gradients of the first one's.
//
//   h = tanh(x + h @ w)   =>   d = (dy + dh) * (1 - h * h); dh = d @ w.T;   and after the loop: dw = hs.T @ ds
//
// The first loop stacks what the second needs, or what that is cheap to compute from. A product that gives a weight's
// gradient at each step becomes one product of stacks.
#pragma once

#include "passes/gradient/sweep.h"

// Hands the gradients of all results of `leader`'s loop on to the loop's operands.
void reverse_scan(Sweep *sweep, Node *const *leaders, const Node *leader);
