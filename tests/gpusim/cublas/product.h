// The matrix products of the stand-ins for cuBLAS and cuBLASLt.
#pragma once

#include "tests/gpusim/sim.h"

#include <cublas_api.h>

enum { WORKSPACE_ALIGNMENT = 256, WIDEST_ACCESS = 16 };

// Column-major, as stored: before any transposition. A zeroed one is absent.
typedef struct {
    const char *name;
    uint64_t pointer; // to the first matrix, or to a table of pointers
    int64_t rows, columns, leading, stride;
    bool transposed;
    cudaDataType type;
} Matrix;

// C = alpha op(A) op(B) + beta addend + bias, `batch` times. Without an addend, C itself is read, unless beta is 0.
typedef struct {
    int64_t m, n, k, batch;
    Matrix a, b, c, addend, bias;
    float alpha, beta;
    bool tables;
    bool tf32; // A and B are rounded to ten bits of fraction
} Product;

static inline uint64_t element_bytes(const Matrix *matrix) {
    return matrix->type == CUDA_R_16BF ? 2 : 4;
}

// ---- product.c ----

// Fails unless NVIDIA's tables list these types together. Gives whether the operands are rounded to TF32.
bool check_types(cudaDataType a, cudaDataType b, cudaDataType c, cublasComputeType_t compute);

// Checks the operands' bounds, and queues the product. The workspace may be NULL.
cublasStatus_t product_submit(const Product *product, const Span *workspace, CUstream stream);

// ---- multiply.c ----

// One product of the batch. The last two may be NULL.
void multiply(const Product *product, const void *a, const void *b, void *c, const void *addend, const void *bias);
