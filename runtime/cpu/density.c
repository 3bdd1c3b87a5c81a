// Decides, from a sample, whether one of a product's operands has so many zeros that sparse.c should skip them.
//
// After a ReLU, half or more of a layer's results are zero, and so are their gradients. The gradient of a maximum over
// n elements reaches about one of them. The sample's places follow from the sizes alone, so the choice repeats.
#include "common/abi/cpu_sparse.h"
#include "common/macros.h"
#include "runtime/cpu/zero_lines.h"

enum {
    FEWEST_MULTIPLICATIONS = 2 * 1000 * 1000, // in a matrix: looking at a dense one then costs a hundredth of its time
    PIECES = 16,
    PIECE_ELEMENTS = 64,
    ENOUGH_LINES = 64,  // to repay the packing of the dense operand
    ENOUGH_LANES = 64,  // to hide the latency of a line's sums
    ENOUGH_DEPTH = 256, // to repay transposing them
};

// The shares of elements that are not zero, below which skipping the others is faster. The first holds where nothing
// but the masks is extra work. bench/sweep.py tries other values.
static const double MOST_DENSITY = 0.58, MOST_AWKWARD_DENSITY = 0.25;

static const double GOLDEN = 0.6180339887, SILVER = 0.4142135624; // their multiples spread evenly, and independently

// The point that lies at the fractional part of `place` times the points.
static int64_t point_at(double place, int64_t points) {
    return (int64_t)((place - (double)(int64_t)place) * (double)points);
}

// As a convolution's channels do.
static bool has_long_runs(const Nest *nest, int operand) {
    if (nest->count < 2)
        return is_consecutive(nest, operand);
    int innermost = nest->count - 1;
    return nest->loops[innermost].strides[operand] == 1 && nest->loops[innermost].extent % SPARSE_STEPS == 0;
}

static int64_t count_not_zero(const Product *product, int operand, int64_t start, const int64_t *offsets,
                              int64_t count) {
    int64_t found = 0;
    if (product->kernel->operands[operand].element_bytes == sizeof(float)) {
        const uint32_t *elements = operand_at(product, operand, start);
        for (int64_t i = 0; i < count; i++)
            found += elements[offsets[i]] << 1 != 0; // whatever its sign
    } else {
        const uint16_t *elements = operand_at(product, operand, start);
        for (int64_t i = 0; i < count; i++)
            found += (uint16_t)(elements[offsets[i]] << 1) != 0;
    }
    return found;
}

// Lines that are all zero do not count, since blocks.c skips those too.
static double sample_density(const Product *product, int operand) {
    Nest lines = lines_of(product, operand);
    bool along_lines = has_long_runs(&lines, operand);
    const Nest *along = along_lines ? &lines : &product->depth, *across = along_lines ? &product->depth : &lines;
    int64_t length = MIN(PIECE_ELEMENTS, along->points), seen = 0, found = 0, offsets[PIECE_ELEMENTS];
    int64_t element_bytes = product->kernel->operands[operand].element_bytes;
    for (int piece = 0; piece < PIECES; piece++) {
        int64_t matrix, line;
        list_offsets(&product->matrices, operand, piece * product->matrices.points / PIECES, 1, &matrix);
        list_offsets(across, operand, point_at((piece + 1) * GOLDEN, across->points), 1, &line);
        list_offsets(along, operand, point_at((piece + 1) * SILVER, along->points - length + 1), length, offsets);
        int64_t count = count_not_zero(product, operand, matrix + line, offsets, length);
        if (count == length && !seen)
            return 1;
        if (count == 0 && is_consecutive(along, operand) &&
            is_zero_line(operand_at(product, operand, matrix + line), along->points, element_bytes))
            continue;
        seen += length;
        found += count;
    }
    return seen ? (double)found / (double)seen : 1;
}

// Sums for b's lines are transposed, narrow elements are widened, and scattered ones are tested one by one.
static double most_density(const Product *product, int operand) {
    if (product->kernel->small_blocks)
        return MOST_DENSITY;
    if (operand == OPERAND_B)
        return product->depth.points >= ENOUGH_DEPTH ? MOST_AWKWARD_DENSITY : 0;
    bool has_quick_masks = has_long_runs(&product->rows, operand) || has_long_runs(&product->depth, operand);
    bool is_easy = has_quick_masks && !product->kernel->operands[operand].widen &&
                   product->rows.points >= ENOUGH_LINES && product->columns >= ENOUGH_LANES;
    return is_easy ? MOST_DENSITY : MOST_AWKWARD_DENSITY;
}

static bool is_large(const Product *product) {
    int64_t rows = product->rows.points, depth = product->depth.points;
    return MIN(rows, product->columns) >= SPARSE_FEWEST_LINES && depth >= SPARSE_STEPS &&
           rows * product->columns * depth >= FEWEST_MULTIPLICATIONS;
}

bool find_sparse_operand(const Product *product, int *operand) {
    const CpuSparse *code = product->kernel->sparse;
    if (!code || product->may_be_kept || !(is_large(product) || product->kernel->small_blocks))
        return false;
    for (*operand = OPERAND_A; *operand <= OPERAND_B; ++*operand)
        if (code->packs[other_operand(*operand)] && sample_density(product, *operand) < most_density(product, *operand))
            return true;
    return false;
}
