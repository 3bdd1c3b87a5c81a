// The code for a contraction that takes steps of depth in pairs: see codegen/llvm/paired.c for the method.
//
// Only a panel's first vectors of columns are summed in pairs. A `line` is one of those columns, or one of a's rows.
#pragma once

#include "common/abi/cpu_abi.h"
#include "common/macros.h"

enum {
    PAIRED_ROUND = 8, // steps of depth. Those that follow the last whole round are not paired.
    PAIRED_MOST_TILE_ROWS = 7,
    PAIRED_MOST_TILES = 3,   // in one call
    PAIRED_MOST_ROWS = 15,   // likewise
    PAIRED_STRIP_ROWS = 60,  // the most that are turned together, of an `a` that is stored transposed
    PAIRED_MOST_DEPTH = 288, // of a block: three narrow tiles' rows and a panel about fill the first cache
    // With fewer, balancing the operands and checking the sums cost more than the pairs save.
    PAIRED_LEAST_DEPTH = 96,
    PAIRED_FEWEST_COLUMNS = 128,
};

// To balance a line is to divide it by a power of two, its size, that brings its length near 1. A vector of lines has
// a vector of each of these notes. Their sums begin at the starts, which cancel what the pairs add. A sum is trusted
// only if it reaches its row's floor or its column's.
enum { NOTE_STARTS, NOTE_SIZES, NOTE_FLOORS, PAIRED_NOTES };

// Where the notes of the panel at this column begin. Only a last panel has over two thirds of its vectors in pairs.
static inline int64_t column_notes_at(int64_t column) {
    return 2 * column;
}

static inline int64_t column_note_floats(int64_t columns) {
    return column_notes_at(ROUND_UP(columns, LINE_FLOATS)) + LINE_FLOATS;
}

// A tile's balanced rows lie as notes[PAIRED_NOTES][PAIRED_ROUND], and then as steps[round][row][PAIRED_ROUND].
enum { BALANCED_NOTE_FLOATS = PAIRED_NOTES * PAIRED_ROUND };

static inline int64_t balanced_tile_floats(int64_t rows) {
    return BALANCED_NOTE_FLOATS + rows * PAIRED_MOST_DEPTH;
}

// Step k of row r is at a[row_offsets[r] + depth_offsets[k]]. A round's steps must be consecutive.
typedef void CpuBalanceRows(const void *a, const int64_t *row_offsets, const int64_t *depth_offsets, int64_t depth,
                            float *to);

// In place.
typedef void CpuBalanceColumns(float *panel, int64_t depth, float *notes);

typedef float CpuStripRound[PAIRED_STRIP_ROWS][PAIRED_ROUND];

// Copies a[r + depth_offsets[k]], for r < rows and k < depth, to step k of row r. `to` may lie at any row of a round.
typedef void CpuTurnStrip(const void *a, const int64_t *depth_offsets, int64_t depth, int64_t rows, float *to);

// As a CpuTile, for each of so many tiles of balanced rows.
typedef void CpuPairedTiles(const float *a, int64_t tiles, int64_t depth, const float *panel, const float *notes,
                            float *c, int64_t c_stride, int64_t accumulate, const float *wanted,
                            const int64_t *wanted_offsets);

typedef struct {
    CpuBalanceColumns *balance;
    CpuPairedTiles *tiles[PAIRED_MOST_TILE_ROWS + 1]; // by the rows needed. Only held panels have any short ones.
} CpuPairedPanelCode;

typedef struct {
    int64_t rows;
    int64_t at_once;  // tiles that take a panel in turn, so that all but the first find it in the first cache
    int64_t requests; // of the wanted offsets, which each takes before its loop. 0 for one in each round of that.
} CpuPairedTiling;

typedef struct CpuPaired {
    CpuPairedTiling tiling;
    CpuTurnStrip *turn_strip; // NULL unless a is stored transposed. Then the rows are balanced from the strip.
    CpuBalanceRows *balance_rows;
    CpuPairedPanelCode full, last; // as the contraction's
} CpuPaired;
