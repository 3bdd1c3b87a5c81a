// The module tree as layers. Modules that differ only in numbers share one layer, which takes those as parameters.
#pragma once

#include "import/graph/draft.h"

// What any body may use, and so nothing may hide.
#define LAYERS_FIXED_NAMES                                                                                             \
    "batch training inf forward forward_in_training save_as also_save_as range normal tensor full arange where tril _"

// Adds the names that a module's body, or with `is_deep` any within it, needs from outside.
void layers_list_globals(Program *program, const Module *module, bool is_deep, NameSet *names);

// Appends each layer, and then the model's own members and functions. `globals` has the names of the top level so far,
// and gains the rest.
void layers_write(Program *program, NameSet *globals, Text *out);
