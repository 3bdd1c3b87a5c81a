// The passes for a program that declares run-time sizes.
#pragma once

#include "passes/base/compilation.h"

// Lists, in the model, what the run-time sizes must satisfy.
bool pass_list_requirements(Model *model, const PassOptions *options);

// Lays random numbers out as the rows of the values that they meet are.
bool pass_align_draws(Model *model, const PassOptions *options);
