// Takes apart the ops that no kernel computes: composites, loops and convolutions.
#pragma once

#include "passes/base/compilation.h"

// Takes apart each composite op that the target does not claim, but for the convolutions, which wait for their places.
// Without a target, none is claimed.
bool pass_decompose(Compilation *compilation);

// Replaces the results of each loop by its body, between tapes.
Graph *pass_expand_scans(const Compilation *compilation, const Graph *graph);

// Turns each convolution that is not claimed into a contraction over windows of a padded, channels-last tensor.
Graph *pass_lower_convolutions(const Compilation *compilation, const Graph *graph);
