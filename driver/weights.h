// --weights: the trained weights that go into the executable.
#pragma once

#include "ir/model.h"
#include "support/text.h"

// Checks safetensors files or folders against the model, and appends one file that has the model's weights from them.
// A later one replaces what an earlier one gave. False after reporting an error.
bool weights_for_embedding(const Model *model, const char *const *paths, int count, Text *out);
