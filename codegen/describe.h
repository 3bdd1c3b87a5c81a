// Describes a compiled model to the runtime, as a DlcProgram in the generated object.
#pragma once

#include "codegen/llvm/module.h"

// Adds the model's declarations and the CPU's schedules to `program`, and exports it under `symbol`. The caller has
// filled in what does not come from the model, with handles from this module's tables.
void describe_program(CpuModule *module, const Compilation *compilation, DlcProgram program, const char *symbol);
