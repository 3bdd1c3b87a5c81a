// Describes a compiled model to the runtime, as a DlcProgram in the generated object.
#pragma once

#include "codegen/llvm/module.h"

// Adds the model's declarations and the CPU's schedules to `program`, and exports it under `symbol`. The caller has
// filled in what does not come from the model, with handles from this module's tables.
// Referring to a reader's code is what links it in, which a library does not need: its callers pass tensors.
void describe_program(CpuModule *module, const Compilation *compilation, DlcProgram program, const char *symbol,
                      bool reads_files);
