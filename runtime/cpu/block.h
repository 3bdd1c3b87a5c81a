// What the files that run a contraction in blocks share. blocks.c has the overview.
#pragma once

#include "common/macros.h"
#include "runtime/cpu/finish.h"
#include "runtime/cpu/lookahead.h"
#include "runtime/cpu/streams.h"
#include "runtime/cpu/zero_lines.h"

#include <assert.h>
#include <stdalign.h>
#include <stddef.h>

enum {
    STRIP_FLOATS = MOST_STRIP_ROWS * MOST_BLOCK_DEPTH,
    WIDENED_STRIDE = MOST_BLOCK_DEPTH + LINE_FLOATS, // which keeps the rows out of one another's cache sets
};

typedef struct {
    alignas(DLC_ALIGNMENT) float panels[MAX(PLAIN_PANEL_FLOATS, PAIRED_PANEL_FLOATS)];
    float column_notes[MOST_BLOCK_COLUMNS * PAIRED_NOTES];
    union {
        float sums[SUM_FLOATS];
        struct {
            float deep_sums[DEEP_SUM_FLOATS];
            double totals[DEEP_SUM_FLOATS];
        };
    };
    union {
        float strip[STRIP_FLOATS];
        struct {
            float balanced[PAIRED_MOST_TILES * BALANCED_NOTE_FLOATS + PAIRED_MOST_ROWS * PAIRED_MOST_DEPTH];
            CpuStripRound turned[PAIRED_MOST_DEPTH / PAIRED_ROUND];
        };
        struct {
            float widened[CPU_MOST_TILE_ROWS * WIDENED_STRIDE];
            CpuRun a_runs[MOST_BLOCK_DEPTH];
        };
    };
    // The tables, and where their rows and their depth start. Small matrices share them, one after another.
    int64_t listed_row, listed_depth;
    int64_t rows[MOST_BLOCK_ROWS + CPU_ROWS_READ], result_rows[MOST_BLOCK_ROWS];
    int64_t a_depth[MOST_BLOCK_DEPTH], b_depth[MOST_BLOCK_DEPTH], strip_depth[MOST_BLOCK_DEPTH];
    int32_t live_rows[MOST_BLOCK_ROWS + 1]; // the number of each row, and of the next block's first
    Lookahead ahead;
} Scratch;

static_assert(sizeof(Scratch) <= CPU_CONTRACTION_SCRATCH, "the compiler plans this much");

typedef struct {
    const Product *product;
    const LiveLines *live_rows, *live_depth; // NULL for all
    Extents work;
    Blocking blocking;
    int64_t tasks;
    bool panels_are_cached; // b lies packed, and the threads' second caches hold it from one step of a loop to the next
    Streams streams;
    struct Offers *offers; // or NULL: see blocks.c
} Job;

// The part of one matrix that a task is working on.
typedef struct {
    int64_t a, b;  // the matrix's offsets in the operands
    float *result; // where the matrix has the block's first column, if tiles may store there
    float *sums;   // otherwise where its rows wait for the next block of depth, if there are several
    const float *panels;
    const float *notes; // on their columns, if they are balanced
    int64_t matrix, first_row, rows, first_column, columns, first_depth, depth;
} Block;

static inline void start_depth_at(const Job *job, Block *block, int64_t first) {
    block->first_depth = first;
    block->depth = MIN(job->blocking.depth, job->work.depth - first);
}

static inline bool is_last_depth(const Job *job, const Block *block) {
    return block->first_depth + block->depth == job->work.depth;
}

static inline Columns block_columns(const Job *job, const Block *block) {
    return (Columns){job->product, block->matrix, block->first_column, block->columns};
}

// The block's columns that lie in panels of the full width.
static inline int64_t full_columns(const Job *job, const Block *block) {
    const CpuContractionKernel *kernel = job->product->kernel;
    int64_t rest = block->columns % kernel->full.width;
    return rest <= kernel->last.width ? block->columns - rest : block->columns;
}

// ---- panels.c ----

// A CpuTask of a Job, for each block of depth, which fills the product's kept panels.
void keep_panels(const void *opaque, int64_t task, void *room);

// Packs the block's part of b, unless it lies packed already, and tells the block where it is.
void find_panels(const Job *job, Block *block, Scratch *scratch);

// Has the block's tiles fetch what the next one takes of b.
void expect_panels(const Job *job, const Block *block, const Block *next, Lookahead *ahead);

// ---- sums.c ----

// Where some rows of a block have their sums.
typedef struct {
    float *start;
    int64_t stride;
    bool is_result;
} Sums;

// For `count` rows of the block, from `row`. `is_exact` says that their tiles compute no further rows.
Sums place_sums(const Job *job, const Block *block, int64_t row, int64_t count, bool is_exact, Scratch *scratch);

// Runs the epilogue on those rows, each with the zero rows that follow it.
void finish_sums(const Job *job, const Block *block, int64_t row, int64_t count, Sums sums, const Scratch *scratch);

// Asks for what the epilogue will go through, for those rows and the panel at `column`.
static inline void expect_epilogue(const Job *job, const Block *block, int64_t row, int64_t count, int64_t column,
                                   const Scratch *scratch) {
    int64_t row_number = job->live_rows ? scratch->live_rows[row] : block->first_row + row;
    prefetch_streams(&job->streams, block->matrix, row_number, count, block->first_column + column,
                     job->product->kernel->full.width);
}

// ---- plain_rows.c and paired_rows.c ----

// Each multiplies rows [first, end) of the block by its panels, once the function before it has made its tables.
void prepare_plain_rows(const Job *job, const Block *block, Scratch *scratch);
void multiply_plainly(const Job *job, const Block *block, int64_t first, int64_t end, Scratch *scratch);
void prepare_paired_rows(const Job *job, const Block *block, Scratch *scratch);
void multiply_in_pairs(const Job *job, const Block *block, int64_t first, int64_t end, Scratch *scratch);

// Where some rows of a lie: at start + rows[r] + depth[k].
typedef struct {
    const void *start;
    const int64_t *rows, *depth;
} RowsOfA;

// Where row `row` of the block starts, to fetch it ahead. After the last comes the first again, in the next block of
// depth, whose place is a guess. NULL if there is nothing to fetch.
static inline const float *row_to_fetch(const Job *job, const Block *block, int64_t row, const Scratch *scratch) {
    bool starts_over = row == block->rows;
    if (job->product->kernel->operands[OPERAND_A].widen || (starts_over && is_last_depth(job, block)))
        return NULL;
    const int64_t *depth = scratch->a_depth;
    int64_t offset =
        starts_over ? scratch->rows[0] + depth[block->depth - 1] + depth[1] - 2 * depth[0] : scratch->rows[row];
    return operand_at(job->product, OPERAND_A, block->a + offset);
}
