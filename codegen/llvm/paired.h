#pragma once

#include "codegen/llvm/internal.h"
#include "common/abi/cpu_paired.h"

// NULL if the processor or the contraction does not suit pairs. `plain` has its panels described already.
const CpuPaired *describe_paired(CpuModule *module, const Kernel *kernel, const CpuContractionKernel *plain);
