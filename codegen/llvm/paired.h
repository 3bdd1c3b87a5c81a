#pragma once

#include "codegen/llvm/internal.h"
#include "common/abi/cpu_paired.h"

enum { MOST_PAIRED_PANEL = 3 }; // vectors. With two of them in pairs, every adder and multiplier is busy.

// Whether the processor and the contraction suit pairs. The runtime still decides by the sizes that come.
bool may_take_pairs(const CpuModule *module, const Kernel *kernel);

// NULL if it takes none. `plain` has its panels described already.
const CpuPaired *describe_paired(CpuModule *module, const Kernel *kernel, const CpuContractionKernel *plain);
