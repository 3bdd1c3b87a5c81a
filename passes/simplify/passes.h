// The simplifier, which rewrites each node as it is made.
#pragma once

#include "passes/base/compilation.h"

// Folds constants and algebra, and leaves the simplifier on for the nodes that later passes make.
bool pass_simplify(Model *model, const PassOptions *options);
