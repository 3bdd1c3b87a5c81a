// Recomputation, for `dlc --memory-limit`: the backward pass computes some activations again instead of keeping them.
//
//   h = x @ w; a = gelu(h); ...; use(h, a)  =>  h = x @ w; a = gelu(h); ...; h2 = x @ w; use(h2, gelu(h2))
#pragma once

#include "passes/base/compilation.h"

// What the later passes would make of one entry. It prints nothing, and leaves the compilation as it was.
typedef Schedule *TrialLowering(const Compilation *compilation, const Entry *entry);

// Recomputes as little as makes a training step fit the limit at the default batch size, and reports what that costs.
// If whole batches cannot fit, it recomputes as little as allows the fewest micro-batches, and leaves the limit for the
// runtime to split by. False, after reporting an error, if those do not fit either. Without a limit, a thrifty
// target redoes elementwise work where that saves much memory.
bool pass_recompute(Compilation *compilation, TrialLowering *lower);
