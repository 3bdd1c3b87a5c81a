// Copies a contraction's operands into the order in which tiles read them. A module has each function at most once.
#pragma once

#include "codegen/llvm/operands.h"

typedef enum {
    PACK_ROWS,       // for a column stride of 1
    PACK_TRANSPOSED, // for consecutive depth offsets
    PACK_ANY,
} PackKind;

// The CpuPack of common/abi/cpu_abi.h. `vectors` is a panel's width, in the target's vectors.
Value pack_function(CpuModule *module, PackKind kind, int vectors, OperandFormat format);

// The CpuTurnStrip of common/abi/cpu_paired.h.
Value turn_strip_function(CpuModule *module, OperandFormat format);
