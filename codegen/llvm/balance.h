// Prepares the operands of paired.c's tiles: CpuBalanceRows and CpuBalanceColumns of common/abi/cpu_paired.h.
#pragma once

#include "codegen/llvm/operands.h"
#include "common/abi/cpu_paired.h"

// A balanced sum is trusted if it reaches the first, and some sum in its vector reaches the second.
// The first keeps exact zeros and signs. The second catches operands whose large elements never meet.
static const double LEAST_PAIRED_SUM = 0x1p-18, LEAST_IN_PAIRED_ROW = 0x1p-7;

// The first rises to this where both lines are a few peaks among small elements. If those never meet, all the terms are
// small, and so is a plain sum's error. But a pair may still multiply two peaks of one line.
static const double LEAST_PEAKED_SUM = 0x1p-7;

// Of the pair that starts at this step of a round. See paired.c.
static inline bool pair_subtracts(int step) {
    return step % 4 != 0;
}

// Of a panel's so many. That keeps the adders and the multipliers about equally busy.
static inline int paired_vectors(int vectors) {
    return (vectors + 1) / 2;
}

// With 8 lanes the loop has no load to spare. With 16 it has, and no first cache holds a panel.
static inline CpuPairedTiling paired_tiling(const CpuModule *module) {
    if (module->target.lanes == PAIRED_ROUND)
        return (CpuPairedTiling){.rows = 5, .at_once = PAIRED_MOST_TILES, .requests = 8};
    return (CpuPairedTiling){.rows = PAIRED_MOST_TILE_ROWS, .at_once = 1};
}

static inline int paired_tile_rows(const Emitter *e) {
    return (int)paired_tiling(e->module).rows;
}

Value balance_rows_function(CpuModule *module, OperandFormat format);

// `vectors` is the panel's width.
Value balance_columns_function(CpuModule *module, int vectors);
