// The GPU's own passes, which give contractions the form that cuBLASLt runs best.
#pragma once

#include "passes/pipeline.h"

// Moves into each contraction the bias and the one tensor that are added to it, and the rounding that follows.
Graph *pass_fold_terms(const Compilation *compilation, const Target *target, const Graph *graph);

// Pads contractions with zeros, so that each row of each matrix starts at a multiple of 16 bytes.
Graph *pass_pad_products(const Compilation *compilation, const Target *target, const Graph *graph);
