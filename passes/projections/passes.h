// Merges the linear layers that read one input, such as attention's query, key and value, into one product.
#pragma once

#include "passes/base/compilation.h"

// In bf16 this changes where values are rounded, so it is done for every target, before the casts are put in.
bool pass_merge_narrow_projections(Model *model, const PassOptions *options);

// In f32 it takes a copy of the weights, which pays only on a target that asks for it.
bool pass_merge_projections(Compilation *compilation);
