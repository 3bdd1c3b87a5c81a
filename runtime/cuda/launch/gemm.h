// One matrix product on operands that are ready, and the three ways to run it.
#pragma once

#include "runtime/cuda/launch/launch.h"

enum { WIDEST_ACCESS = 16 }; // in bytes

// Column-major, as it is stored: before any transposition. Strides count elements.
typedef struct {
    Operand tensor; // whose pointer is to the first element
    int64_t type;
    int64_t rows, columns; // 0 if the product has no such matrix
    int64_t leading, batch_strides[2];
    bool transposed;
} GemmMatrix;

// C [m, n] = A [m, k] B [k, n] + addend [m, n] + bias [m], for each of batches[0] * batches[1] products. The addend may
// be C itself.
typedef struct {
    int64_t m, n, k, batches[2];
    GemmMatrix matrices[DLC_MATRIX_COUNT];
    int64_t plain_function, list_function; // as in DlcProduct
    CUdeviceptr list;                      // room for the second's pointers
} Gemm;

static inline bool gemm_has(const Gemm *gemm, int matrix) {
    return gemm->matrices[matrix].rows > 0;
}

static inline bool gemm_adds_in_place(const Gemm *gemm) {
    return gemm_has(gemm, DLC_MATRIX_ADDEND) &&
           gemm->matrices[DLC_MATRIX_ADDEND].tensor.pointer == gemm->matrices[DLC_MATRIX_C].tensor.pointer;
}

// The largest power of two, up to WIDEST_ACCESS, at a multiple of which each of its columns starts.
int gemm_alignment(const GemmMatrix *matrix);

// Tells the simulated driver of the matrices that it has.
void gemm_describe_operands(const Launcher *launcher, const Gemm *gemm);

// ---- gemm.c ----

bool gemm_run_plain(const Launcher *launcher, const Gemm *gemm);

// ---- cublas.c ----

// Without the library, leaves the reason in `gpu->why_no_cublas` and succeeds.
bool cublas_open(Gpu *gpu, Error *error);
void cublas_close(Gpu *gpu);

bool gemm_run_cublas(const Launcher *launcher, const Gemm *gemm);
// cuBLAS takes no bias, and adds only to C. Any other terms are put there first, by a launch of their own.
bool gemm_needs_terms_placed(const Gemm *gemm);

cublasComputeType_t cublas_compute_type(const Gpu *gpu, const Gemm *gemm);

// ---- cublas_lt.c ----

// Whether cuBLASLt is asked at all, and then whether it has an algorithm.
bool gemm_suits_cublas_lt(const Gemm *gemm);
bool gemm_has_cublas_lt_algorithm(const Gpu *gpu, const Gemm *gemm);
// Leaves `*has_run` false if it has none.
bool gemm_run_cublas_lt(const Launcher *launcher, const Gemm *gemm, bool *has_run);
