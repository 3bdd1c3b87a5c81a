// Reverse-mode differentiation.
#pragma once

#include "passes/base/compilation.h"

// Replaces every GRADIENT by the nodes that compute it.
bool pass_differentiate(Model *model, const PassOptions *options);
