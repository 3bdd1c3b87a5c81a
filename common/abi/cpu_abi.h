// The part of the ABI that describes CPU kernels. Generated code does the arithmetic; the runtime shares it out
// among threads and blocks it for the caches. Every field takes eight bytes.
#pragma once

#include "common/abi/abi.h"
#include "common/decoders/decoders.h"

enum { CPU_MAX_ARGUMENTS = 512 };
enum { LINE_FLOATS = 16 }; // in a cache line

// A nest of loops, cut into units that are independent: outer * ceil(extent / chunk) of them.
typedef struct {
    void (*run)(void *const *arguments, const int64_t *sizes, int64_t first_unit, int64_t end_unit);
    DlcSize outer, extent;
    int64_t chunk;
    DlcSize work; // of the whole, in about a cycle each
} CpuLoopsKernel;

// ---- Contractions: a matrix product whose rows and depth are each a nest of strided loops. ----
//
// Tiles multiply floats. The functions that take an operand as `void *` know how it is stored, and convert as they
// read. `origin` is where an operand in blocks starts: see storage.h.

typedef struct {
    DlcSize extent, a_stride, b_stride; // strides count elements
    DlcSize result_stride;              // 0 unless the contraction `only_stores`
} CpuLoop;

typedef struct {
    int64_t count;
    const CpuLoop *loops; // outermost first
} CpuNest;

// For each of the tile's rows r and columns j:
//   c[r * c_stride + j] (+)= the sum over k < depth of a[row_offsets[r] + depth_offsets[k]] * panel[k * width + j]
// If its contraction runs in blocks, it also asks memory for wanted + wanted_offsets[i] in each run i of its steps.
typedef void CpuTile(const float *a, const int64_t *row_offsets, const int64_t *depth_offsets, int64_t depth,
                     const float *panel, float *c, int64_t c_stride, int64_t accumulate, const float *wanted,
                     const int64_t *wanted_offsets);

enum { CPU_TILE_RUN = 4 }; // a tile takes steps of depth in runs of this many

// Copies b[depth_offsets[k] + j * column_stride], for k < depth and j < columns, into panels of `width` columns:
// to panels[j / width * depth * width + k * width + j % width]. Fills the last panel up with finite numbers.
typedef void CpuPack(const void *b, const int64_t *depth_offsets, int64_t depth, int64_t column_stride, int64_t columns,
                     float *panels, const void *origin);

// Elements that are consecutive both in an operand, from `offset`, and in a line of floats, from `place`.
typedef struct {
    int64_t offset, place, length;
} CpuRun;

// For each line l, each run, and each i < its length: to[l * stride + place + i] = from[line_offsets[l] + offset + i]
typedef void CpuWiden(const void *from, const int64_t *line_offsets, int64_t lines, const CpuRun *runs,
                      int64_t run_count, float *to, int64_t stride, const void *origin);

typedef struct {
    int64_t argument;
    DlcPoly offset;
    int64_t element_bytes;
    CpuWiden *widen; // NULL if it holds the very floats that are multiplied
    int64_t in_blocks;
} CpuOperand;

// For one row: c[j] = the sum over k < depth of a[k] * b[j * column_stride + k]. Rounds `columns` up to a multiple
// of 4.
typedef void CpuDots(const void *a, const void *b, int64_t depth, int64_t column_stride, int64_t columns, float *c);

// Finishes rows [first_row, end_row) and columns [first_column, end_column) of one matrix, from their sums in c.
typedef void CpuEpilogue(void *const *arguments, const int64_t *sizes, int64_t matrix, int64_t first_row,
                         int64_t end_row, int64_t first_column, int64_t end_column, const float *c, int64_t c_stride);

enum {
    CPU_MOST_DOT_ROWS = 2,
    CPU_MOST_TILE_ROWS = 12,
    CPU_SHORT_TILE_ROWS = 4, // a contraction always has a tile of exactly so many
    CPU_MOST_STREAMS = 8,
    CPU_ROWS_READ = 32,                    // a tile reads this many row offsets, to prefetch the rows after its own
    CPU_CONTRACTION_SCRATCH = 1664 * 1024, // bytes for each thread
};

// A row or a step of zeros is looked for if skipping it saves so many multiplications. They take 50 times as long as
// fetching its start.
enum { CPU_FEWEST_SAVED = 32 * 1024 };

// An array that the epilogue goes through: at offset + matrix * matrix_stride + row * row_stride + column.
typedef struct {
    int64_t argument, element_bytes;
    DlcPoly offset;
    DlcSize matrix_stride, row_stride;
    int64_t is_written;
} CpuStream;

// The functions for panels of one width.
typedef struct {
    int64_t width;
    CpuTile *tiles[CPU_MOST_TILE_ROWS + 1]; // by the rows needed; one may compute more, up to the contraction's most
    CpuPack *pack;
    CpuPack *pack_transposed; // faster where the depth offsets are consecutive; may be NULL
} CpuPanelCode;

typedef struct {
    CpuNest matrices, rows, depth;
    DlcSize columns, column_stride;
    CpuOperand operands[2]; // a and b
    int64_t tile_rows;
    CpuPanelCode full, last; // `last` is for a narrower last panel
    int64_t strip_rows;      // if a is stored transposed, `pack_strip` gathers this many of its rows at a time
    CpuPack *pack_strip;
    const struct CpuFewRows *few_rows; // or NULL: see cpu_few_rows.h
    CpuEpilogue *epilogue;
    int64_t only_stores; // the sums, as floats with consecutive columns, to `result`
    CpuOperand result;
    int64_t stream_count;
    const CpuStream *streams;
    const struct CpuWinograd *winograd; // or NULL: see cpu_winograd.h
    const struct CpuSparse *sparse;     // or NULL: see cpu_sparse.h
    const struct CpuPaired *paired;     // or NULL: see cpu_paired.h
    int64_t held;                       // the argument that has room for b's panels, or 0 for none: see cpu_held.h
    int64_t small_blocks;               // for tests: take every blocking path at small sizes
} CpuContractionKernel;

typedef struct {
    DlcSize rows, length;
    int64_t key_type; // DlcType
    int64_t descending;
} CpuSortKernel;

typedef struct {
    Decoder decoder;
    DlcSize rows;
    int64_t operand_bytes, result_bytes; // of one row
} CpuDecoderKernel;

// What an entry's host code calls, with the number of a launch whose kernel is of that kind.
void dlc_cpu_loops(DlcFrame *frame, int64_t launch);
void dlc_cpu_contraction(DlcFrame *frame, int64_t launch);
void dlc_cpu_sort(DlcFrame *frame, int64_t launch);
void dlc_cpu_decode(DlcFrame *frame, int64_t launch);
