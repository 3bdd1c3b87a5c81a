// The room in which a loop's contraction holds its packed b, from the first step to the last: see runtime/cpu/held.c.
//
// Each matrix lies a panel after another, and each panel a block of depth after another, so that a step reads one
// stream. A balanced block begins with the notes on its columns.
#pragma once

#include "common/abi/cpu_paired.h"

enum {
    HELD_MOST_DEPTH = 128 * 1024,      // a deeper sum would need sections: see carry_sections
    HELD_MOST_COPIED_DEPTH = 8 * 1024, // up to which enough rows can be balanced or widened in the scratch memory
    HELD_FEWEST_PAIRED_ROWS = 10,
    HELD_FEWEST_PAIRED_COLUMNS = 192, // that repay the balancing of the rows
    HELD_SHORTER_TILES = 2,           // so many rows may be missing from a paired tile
};

// For each column, with room for the notes whether or not it is balanced.
static inline int64_t held_column_floats(int64_t depth) {
    return depth + PAIRED_NOTES * CEIL_DIV(depth, PAIRED_MOST_DEPTH);
}

static inline int64_t held_matrix_floats(int64_t depth, int64_t columns) {
    return ROUND_UP(columns, LINE_FLOATS) * held_column_floats(depth);
}
