// Chooses the blocks into which blocks.c cuts a contraction, for the caches and the threads.
#pragma once

#include "common/abi/cpu_paired.h"
#include "runtime/cpu/product.h"

// What a block may need of a thread's scratch memory.
enum {
    MOST_BLOCK_ROWS = 1024,         // that share one packing of b, which then takes a hundredth of their time
    MOST_BLOCK_DEPTH = 512,         // a tile's rows of a stay in the first cache, while the panels go by
    MOST_BLOCK_COLUMNS = 512,       // likewise for its sums
    PLAIN_PANEL_FLOATS = 64 * 1024, // of b, packed
    PAIRED_PANEL_FLOATS = PAIRED_MOST_DEPTH * 384,
    SUM_FLOATS = 272 * 1024,          // a block of 512 x 512, with the spare rows of a tile
    DEEP_SUM_FLOATS = SUM_FLOATS / 3, // which leaves room for as many doubles
    MOST_STRIP_ROWS = 48,
};

enum { SMALLEST_TASK = 100 * 1000 }; // multiplications: a microsecond, which another thread needs to take it

// The work that is left of a product, once its lines of zeros are out.
typedef struct {
    const Product *product;
    int64_t rows, depth;
    bool b_is_packed; // it lies as one panel already
    bool is_paired;   // its tiles are those of cpu_paired.h
} Extents;

// That meet a panel together.
static inline int64_t rows_at_once(const Extents *work) {
    const CpuContractionKernel *kernel = work->product->kernel;
    return work->is_paired ? kernel->paired->tiling.at_once * kernel->paired->tiling.rows : kernel->tile_rows;
}

static inline int64_t paired_strip_rows(const Extents *work) {
    return PAIRED_STRIP_ROWS / rows_at_once(work) * rows_at_once(work);
}

typedef struct {
    int64_t rows, columns, depth; // of every block but the last along each
    int64_t row_blocks, column_blocks;
    int64_t count; // in all matrices. Each takes the whole depth, a part at a time.
    bool is_deep;  // summed in sections: see carry_sections
} Blocking;

// The depth follows from the extents alone, since it decides the order of the additions.
Blocking choose_blocking(const Extents *work, int64_t threads, int64_t cache_bytes);
