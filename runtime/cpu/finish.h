// Runs a contraction's epilogue, on rows whose sums the tiles have left and on the rows of zeros that they skipped.
#pragma once

#include "runtime/cpu/blocking.h"
#include "runtime/cpu/zero_lines.h"

// Some columns of one of a product's matrices.
typedef struct {
    const Product *product;
    int64_t matrix, first, count;
} Columns;

// Rows [first, end) of the matrix.
static inline void finish_rows(Columns columns, int64_t first, int64_t end, const float *sums, int64_t stride) {
    const Product *product = columns.product;
    product->kernel->epilogue(product->arguments, product->sizes, columns.matrix, first, end, columns.first,
                              columns.first + columns.count, sums, stride);
}

void finish_zero_rows(Columns columns, int64_t first, int64_t end);

// `rows` has the numbers of `count` rows and of the next that is live. Each is finished with the zero rows that follow
// it. `sums` is NULL if the tiles have stored them.
void finish_live_rows(Columns columns, const int32_t *rows, int64_t count, const float *sums, int64_t stride);
