// The code for a contraction that takes steps of depth in pairs: see codegen/llvm/paired.c for the method.
//
// Only a panel's first vector of columns is summed in pairs. A `line` is one of those columns, or one of a's rows.
#pragma once

#include "common/abi/cpu_abi.h"

enum {
    PAIRED_LANES = 8, // in a vector
    PAIRED_PANEL_WIDTH = 2 * PAIRED_LANES,
    PAIRED_ROUND = 8, // steps of depth, which fill a vector. Those that follow the last whole round are not paired.
    PAIRED_TILE_ROWS = 5,
    PAIRED_REQUESTS = 8,     // that each tile makes of memory
    PAIRED_STRIP_ROWS = 60,  // of an `a` that is stored transposed, which are turned together
    PAIRED_MOST_DEPTH = 288, // of a block: a few tiles' rows and a panel about fill the first cache
    // With fewer, balancing the operands and checking the sums cost more than the pairs save.
    PAIRED_LEAST_DEPTH = 96,
    PAIRED_FEWEST_COLUMNS = 128,
};

// To balance a line is to divide it by a power of two, its size, that brings its length near 1.
typedef struct {
    float starts[PAIRED_LANES]; // for the line's sums: they cancel what the pairs add
    float sizes[PAIRED_LANES];
} CpuLineNotes;

typedef struct {
    CpuLineNotes notes;
    float rounds[PAIRED_MOST_DEPTH / PAIRED_ROUND][PAIRED_TILE_ROWS][PAIRED_ROUND];
} CpuBalancedRows;

// Step k of row r is at a[row_offsets[r] + depth_offsets[k]]. A round's steps must be consecutive.
typedef void CpuBalanceRows(const void *a, const int64_t *row_offsets, const int64_t *depth_offsets, int64_t depth,
                            CpuBalancedRows *to);

// In place.
typedef void CpuBalanceColumns(float *panel, int64_t depth, CpuLineNotes *notes);

typedef float CpuStripRound[PAIRED_STRIP_ROWS][PAIRED_ROUND];

// Copies a[r + depth_offsets[k]], for r < rows and k < depth, to step k of row r. `to` may lie at any row of a round.
typedef void CpuTurnStrip(const void *a, const int64_t *depth_offsets, int64_t depth, int64_t rows, float *to);

// As a CpuTile, for each of so many tiles of rows. Each takes the next PAIRED_REQUESTS of the wanted offsets.
typedef void CpuPairedTiles(const CpuBalancedRows *a, int64_t tiles, int64_t depth, const float *panel,
                            const CpuLineNotes *notes, float *c, int64_t c_stride, int64_t accumulate,
                            const float *wanted, const int64_t *wanted_offsets);

typedef struct {
    CpuBalanceColumns *balance;
    CpuPairedTiles *tiles;
} CpuPairedPanelCode;

typedef struct CpuPaired {
    CpuTurnStrip *turn_strip; // NULL unless a is stored transposed. Then the rows are balanced from the strip.
    CpuBalanceRows *balance_rows;
    CpuPairedPanelCode full, last; // as the contraction's
} CpuPaired;
