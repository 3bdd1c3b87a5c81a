// Spares a step the logits of all its tokens at once, which are a language model's largest tensor by far.
#pragma once

#include "passes/base/compilation.h"

// Cuts the tokens before a projection to classes rather than after it, so that the next pass finds them whole.
//
//   (x @ w + b)[:, :-1]   =>   x[:, :-1] @ w + b
bool pass_slice_before_logits(Model *model, const PassOptions *options);

// Puts such a projection, with its softmax and its gradients, in a loop over blocks of tokens.
//
//   z = x @ w;  losses = f(z);  dz = g(z);  dx = dz @ w.T;  dw = x.T @ dz
//     =>  for each block:  z = x[block] @ w;  losses[block] = f(z);  dx[block] = g(z) @ w.T;  dw += x[block].T @ g(z)
//
// It leaves alone the logits that anything needs whole, and those whose gradient waits for all tokens' losses.
Graph *pass_block_logits(const Compilation *compilation, const Graph *graph);
