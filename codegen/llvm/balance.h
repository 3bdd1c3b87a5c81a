// Prepares the operands of paired.c's tiles: CpuBalanceRows and CpuBalanceColumns of common/abi/cpu_paired.h.
#pragma once

#include "codegen/llvm/operands.h"
#include "common/abi/cpu_paired.h"

// A balanced sum is trusted if it reaches the first, and some sum in its row of the tile reaches the second.
// The first keeps exact zeros and signs. The second catches operands whose large elements never meet.
static const double LEAST_PAIRED_SUM = 0x1p-18, LEAST_IN_PAIRED_ROW = 0x1p-7;

// Of the pair that starts at this step of a round. See paired.c.
static inline bool pair_subtracts(int step) {
    return step % 4 != 0;
}

Value balance_rows_function(CpuModule *module, OperandFormat format);

// `vectors` is the panel's width.
Value balance_columns_function(CpuModule *module, int vectors);
