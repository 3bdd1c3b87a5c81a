// One launch of a contraction, with its sizes and addresses worked out.
#pragma once

#include "common/abi/cpu_few_rows.h"
#include "common/macros.h"
#include "runtime/cpu/pool.h"

#include <stdbool.h>

enum { MOST_LOOPS = 32 };

// The arrays through which a product's loops stride.
enum { OPERAND_A, OPERAND_B, RESULT, ARRAY_COUNT };

// A CpuNest at one run's sizes.
typedef struct {
    int count;
    int64_t points;
    struct {
        int64_t extent, strides[ARRAY_COUNT];
    } loops[MOST_LOOPS];
} Nest;

typedef struct {
    const CpuContractionKernel *kernel;
    void *const *arguments;
    const void *operands[2];
    float *result;      // or NULL, if the epilogue does more than store the sums
    const char *origin; // of the one that is in blocks
    bool may_be_kept;   // then it is summed in the same way whether or not there is room, for the same bits
    float *kept;        // or NULL: room for all of b, packed, which lasts from run to run
    float *held;        // or NULL: the same, from step to step of a loop
    bool is_prepared;   // it is in one of those already. Then a b that is kept may be nowhere else.
    const int64_t *sizes;
    Nest matrices, rows, depth;
    int64_t columns, column_stride;
} Product;

// One array's offsets at `count` points of the nest, from point number `first`.
void list_offsets(const Nest *nest, int array, int64_t first, int64_t count, int64_t *offsets);

// Every array's offset at one point.
void offsets_at(const Nest *nest, int64_t point, int64_t offsets[ARRAY_COUNT]);

// The size, a multiple of `unit`, that cuts `total` into about `parts` equal parts.
static inline int64_t part_size(int64_t total, int64_t parts, int64_t unit) {
    return ROUND_UP(CEIL_DIV(total, parts), unit);
}

// Counts the extra parts to try in steps that grow, so that many threads need few trials.
static inline int64_t next_trial(int64_t extra_parts) {
    return extra_parts + 1 + extra_parts / 4;
}

// A tile of one or two rows has too few sums to hide its instructions' latency, so the last two tiles even out.
static inline int64_t rows_of_next_tile(int64_t left, int64_t tile_rows) {
    bool two_short_ones_do = left > tile_rows && left <= 2L * CPU_SHORT_TILE_ROWS;
    return two_short_ones_do ? CPU_SHORT_TILE_ROWS : MIN(left, tile_rows);
}

// Whether the operand's elements along the nest lie side by side.
static inline bool is_consecutive(const Nest *nest, int operand) {
    return nest->count == 1 && nest->loops[0].strides[operand] == 1;
}

static inline int other_operand(int operand) {
    return operand == OPERAND_A ? OPERAND_B : OPERAND_A;
}

// a's rows, or b's columns.
static inline Nest lines_of(const Product *product, int operand) {
    if (operand == OPERAND_A)
        return product->rows;
    return (Nest){1, product->columns, {{product->columns, {[OPERAND_B] = product->column_stride}}}};
}

// The address of an operand's element.
static inline const void *operand_at(const Product *product, int operand, int64_t offset) {
    return (const char *)product->operands[operand] + offset * product->kernel->operands[operand].element_bytes;
}

// The bytes that so many of b's elements take, and where the line that starts at this offset really lies.
static inline int64_t b_bytes(const Product *product, int64_t elements) {
    const CpuOperand *b = &product->kernel->operands[OPERAND_B];
    return b->in_blocks ? dlc_storage_bytes(DLC_STORAGE_INT8, elements) : elements * b->element_bytes;
}

static inline const char *b_line_at(const Product *product, int64_t offset) {
    const char *named = operand_at(product, OPERAND_B, offset);
    bool in_blocks = product->kernel->operands[OPERAND_B].in_blocks;
    return in_blocks ? product->origin + b_bytes(product, named - product->origin) : named;
}

// Cuts a list of offsets into runs, of which there may be as many. Gives their number.
int64_t list_runs(const int64_t *offsets, int64_t count, CpuRun *runs);

static inline bool are_consecutive(const int64_t *offsets, int64_t count) {
    int64_t differences = 0;
    for (int64_t i = 1; i < count; i++)
        differences |= offsets[i] - offsets[0] - i;
    return !differences;
}

// The functions for the panel that starts at this column.
static inline const CpuPanelCode *panel_code(const Product *product, int64_t column) {
    return product->columns - column <= product->kernel->last.width ? &product->kernel->last : &product->kernel->full;
}

// A very deep sum is taken in sections of this many blocks of depth, so that no chain of f32 additions grows long.
static inline int64_t section_blocks(const Product *product) {
    return product->kernel->small_blocks ? 2 : 64;
}

// Call it before each block of depth is added to the `count` sums. At the end of a section it moves them into `totals`,
// which need no first values, and before the last block it brings them back.
void carry_sections(const Product *product, int64_t block, bool is_last, float *sums, double *totals, int64_t count);

// The ways to compute it.
void multiply_in_blocks(CpuDevice *cpu, const Product *product);
void multiply_by_winograd(CpuDevice *cpu, const Product *product);
void multiply_by_held_panels(CpuDevice *cpu, const Product *product);
// Each of these only if the test before it allows.
bool has_very_few_rows(const Product *product);
void multiply_very_few_rows(CpuDevice *cpu, const Product *product);
bool find_sparse_operand(const Product *product, int *operand);
void multiply_sparsely(CpuDevice *cpu, const Product *product, int sparse);
bool is_better_turned(const Product *product);
void multiply_turned(CpuDevice *cpu, const Product *product);
