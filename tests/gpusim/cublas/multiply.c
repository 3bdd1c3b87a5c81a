// A packed, register-tiled matrix product.
#include "common/base/conversions.h"
#include "common/macros.h"
#include "tests/gpusim/cublas/product.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TILE_ROWS = 16, TILE_COLUMNS = 6, BLOCK_DEPTH = 256, BLOCK_ROWS = 16 * TILE_ROWS };

static float round_to_tf32(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = isfinite(value) ? (bits + 0x1000) & ~0x1fffU : bits;
    memcpy(&value, &bits, sizeof bits);
    return value;
}

// panel[p][i] = source[i * step + p * depth_step] for i < count, and 0 up to `width`.
static inline void pack(float *panel, int64_t width, const float *source, int64_t count, int64_t step, int64_t depth,
                        int64_t depth_step, bool tf32) {
    for (int64_t p = 0; p < depth; p++)
        for (int64_t i = 0; i < width; i++)
            panel[p * width + i] = i < count ? source[i * step + p * depth_step] : 0;
    for (int64_t i = 0; tf32 && i < depth * width; i++)
        panel[i] = round_to_tf32(panel[i]);
}

static void add_tile(const Product *product, const float *a, const float *b, int64_t depth, float *c, int64_t rows,
                     int64_t columns) {
    float sums[TILE_COLUMNS][TILE_ROWS] = {0};
    for (int64_t p = 0; p < depth; p++)
        for (int j = 0; j < TILE_COLUMNS; j++) {
#pragma omp simd
            for (int i = 0; i < TILE_ROWS; i++)
                sums[j][i] = fmaf(a[p * TILE_ROWS + i], b[p * TILE_COLUMNS + j], sums[j][i]);
        }
    for (int64_t j = 0; j < columns; j++)
        for (int64_t i = 0; i < rows; i++)
            c[j * product->m + i] += product->alpha * sums[j][i];
}

// Adds the product of some rows of op(A) and all columns of op(B), over part of the depth.
static void add_block(const Product *product, const float *a, const float *b, float *c, int64_t row, int64_t start,
                      float *panels) {
    int64_t rows = MIN(BLOCK_ROWS, product->m - row), depth = MIN(BLOCK_DEPTH, product->k - start);
    int64_t a_row = product->a.transposed ? product->a.leading : 1;
    int64_t a_depth = product->a.transposed ? 1 : product->a.leading;
    int64_t b_column = product->b.transposed ? 1 : product->b.leading;
    int64_t b_depth = product->b.transposed ? product->b.leading : 1;
    for (int64_t i = 0; i < rows; i += TILE_ROWS)
        pack(panels + i * depth, TILE_ROWS, a + (row + i) * a_row + start * a_depth, rows - i, a_row, depth, a_depth,
             product->tf32);
    float b_panel[BLOCK_DEPTH * TILE_COLUMNS];
    for (int64_t j = 0; j < product->n; j += TILE_COLUMNS) {
        int64_t columns = MIN(TILE_COLUMNS, product->n - j);
        pack(b_panel, TILE_COLUMNS, b + j * b_column + start * b_depth, columns, b_column, depth, b_depth,
             product->tf32);
        for (int64_t i = 0; i < rows; i += TILE_ROWS)
            add_tile(product, panels + i * depth, b_panel, depth, c + j * product->m + row + i,
                     MIN(TILE_ROWS, rows - i), columns);
    }
}

static float element(const Matrix *matrix, const void *data, int64_t position) {
    return matrix->type == CUDA_R_16BF ? float_from_bfloat(((const uint16_t *)data)[position])
                                       : ((const float *)data)[position];
}

// A copy in floats with the same leading dimension, for free(); or NULL if it has floats already.
static float *widened(const Matrix *matrix, const void *data) {
    if (matrix->type != CUDA_R_16BF)
        return NULL;
    float *copy = sim_calloc((size_t)(matrix->columns * matrix->leading), sizeof(float));
    for (int64_t j = 0; j < matrix->columns; j++)
        for (int64_t at = j * matrix->leading, end = at + matrix->rows; at < end; at++)
            copy[at] = element(matrix, data, at);
    return copy;
}

// `sums` is dense.
static void add_product(const Product *product, const void *a, const void *b, float *sums) {
    float *wide_a = widened(&product->a, a), *wide_b = widened(&product->b, b);
    size_t panel_rows = (size_t)MIN(BLOCK_ROWS, ROUND_UP(product->m, TILE_ROWS));
    float *panels = sim_calloc(panel_rows * (size_t)MIN(BLOCK_DEPTH, product->k), sizeof(float));
    for (int64_t start = 0; start < product->k; start += BLOCK_DEPTH)
        for (int64_t row = 0; row < product->m; row += BLOCK_ROWS)
            add_block(product, wide_a ? wide_a : a, wide_b ? wide_b : b, sums, row, start, panels);
    free(panels);
    free(wide_a);
    free(wide_b);
}

void multiply(const Product *product, const void *a, const void *b, void *c, const void *addend, const void *bias) {
    float *sums = sim_calloc((size_t)(product->m * product->n), sizeof(float));
    if (product->alpha != 0)
        add_product(product, a, b, sums);
    const Matrix *kept = addend ? &product->addend : &product->c;
    for (int64_t j = 0; j < product->n; j++) {
        for (int64_t i = 0; i < product->m; i++) {
            float sum = sums[j * product->m + i];
            if (product->beta != 0)
                sum += product->beta * element(kept, addend ? addend : c, j * kept->leading + i);
            if (bias)
                sum += element(&product->bias, bias, i);
            if (product->c.type == CUDA_R_16BF)
                ((uint16_t *)c)[j * product->c.leading + i] = bfloat_from_double(sum);
            else
                ((float *)c)[j * product->c.leading + i] = sum;
        }
    }
    free(sums);
}
