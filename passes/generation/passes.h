// Generation: the step that takes one more token, derived from the model that trains.
#pragma once

#include "passes/base/compilation.h"

// Replaces the graph that a `generate` block names by the step that generates, with its caches.
bool pass_derive_generation(Model *model, const PassOptions *options);
