// The CpuSparse of common/abi/cpu_sparse.h.
#pragma once

#include "codegen/llvm/internal.h"
#include "common/abi/cpu_sparse.h"

// NULL if the contraction is too small for skipping zeros ever to pay.
const CpuSparse *describe_sparse(CpuModule *module, const Kernel *kernel);
