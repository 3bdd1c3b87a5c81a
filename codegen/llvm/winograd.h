// The code for a contraction that runs by Winograd's method.
#pragma once

#include "codegen/llvm/internal.h"
#include "common/abi/cpu_winograd.h"

// NULL if it does not.
const CpuWinograd *describe_winograd(CpuModule *module, const Kernel *kernel);
