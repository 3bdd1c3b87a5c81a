// The part of the CPU's ABI for products that read b once, where it lies: see runtime/cpu/few_rows.c.
// A line of b is a run of consecutive elements, and is given by its real address. One in blocks has whole blocks.
#pragma once

#include "common/abi/cpu_abi.h"

enum {
    CPU_FEW_ROWS = 4,
    CPU_DOT_LENGTH = 4096,                         // the most depth, and the most columns, that one call takes
    CPU_DOT_STRIDE = CPU_DOT_LENGTH + LINE_FLOATS, // between the rows of a, and of c
    CPU_MOST_TURNED_LINES = 8,
    CPU_TURNED_VECTORS = 2, // the most that a tile takes. Each has a panel of its own, and they lie end to end.
    CPU_TURNED_ROWS = 96,
    CPU_MOST_TURNED_ROWS = 256, // in a product. With more, packing plain weights costs next to nothing.
};

// Widens a line into floats. It may write up to the end of a vector.
typedef void CpuUnpack(const void *line, int64_t count, float *floats);

// For k < depth and j < columns, where b's lines lie `line_bytes` apart:
//   as dots, for each row r:   c[r][j] = the sum of a[r][k] * line j[k]. Zeros must follow each row of a.
//   as a blend, for one row:   c[j] += the sum of a[k] * line k[j]. It may write up to the end of a vector.
typedef void CpuStreamer(const float *a, const void *b, int64_t line_bytes, int64_t depth, int64_t columns, float *c);

// What a turned tile asks for as it goes: so many bytes of each of the next lines.
typedef struct {
    const char *start;
    int64_t line_bytes, bytes;
} CpuAhead;

// For each of the `turned_lines` l, and each row r of the tile's panels:
//   c[l * CPU_TURNED_ROWS + r] (+)= the sum over k < depth of lines[l][k] * (step k of row r)
typedef void CpuTurnedTile(const float *panels, const float *const *lines, int64_t depth, float *c, int64_t accumulate,
                           const CpuAhead *ahead);

// Any of the functions may be NULL.
typedef struct CpuFewRows {
    int64_t lanes, turned_lines;
    CpuUnpack *unpack_a, *unpack_b;      // for an operand that does not hold the very floats that are multiplied
    CpuStreamer *dots[CPU_FEW_ROWS + 1]; // by the rows needed; one may compute more
    CpuStreamer *blend;
    CpuTurnedTile *turned[CPU_TURNED_VECTORS + 1]; // by the vectors needed
    CpuPack *pack_a;
} CpuFewRows;
