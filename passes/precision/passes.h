// Narrow types: for activations, and for the weights that are not being trained.
#pragma once

#include "passes/base/compilation.h"

// With a narrow precision: rounds the activations and the operands of products, in every entry that has any.
// With any: chooses the compact form of each weight.
bool pass_set_precision(Model *model, const PassOptions *options);
