// The text of a whole program: its sizes, inputs, helpers, layers and outputs.
#pragma once

#include "import/graph/program.h"
#include "support/text.h"

// `weights` is the name of the file that goes with it.
void source_write(Program *program, const char *weights, Text *out);
