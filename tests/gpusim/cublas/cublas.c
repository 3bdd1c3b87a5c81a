// The entry points of the stand-in for libcublas.so.13: handles, and matrix products in f32 and bf16.
#include "common/macros.h"
#include "tests/gpusim/cublas/product.h"

#include <cublas_v2.h>
#include <inttypes.h>

struct cublasContext {
    Handle handle;
    CUstream stream;
    bool tf32, reduces_in_f32;
    Span workspace; // with no allocation until the program gives one
};

#define KIND "cuBLAS handle"
#define CUBLAS_ENTER(handle)                                                                                           \
    SIM_ENTER;                                                                                                         \
    sim_check_own_handle(handle, KIND)

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    SIM_ENTER;
    sim_forbid_during_capture();
    cublasStatus_t status = (cublasStatus_t)sim_setting("GPUSIM_CUBLAS_ERROR", CUBLAS_STATUS_SUCCESS);
    if (status == CUBLAS_STATUS_SUCCESS)
        *handle = sim_new_handle(KIND, sizeof **handle, sim_context());
    return status;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    CUBLAS_ENTER(handle);
    sim_forbid_during_capture();
    handle->handle.destroyed = true;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetVersion(cublasHandle_t handle, int *version) {
    (void)handle;
    *version = (int)sim_setting("GPUSIM_CUBLAS_VERSION", CUBLAS_VERSION);
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status) {
    switch (status) {
    case CUBLAS_STATUS_SUCCESS: return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED: return "the library could not be initialised";
    case CUBLAS_STATUS_ALLOC_FAILED: return "the library could not allocate its resources";
    case CUBLAS_STATUS_NOT_SUPPORTED: return "the operation is not supported";
    default: return "the library failed";
    }
}

// As documented, this also drops the workspace.
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    CUBLAS_ENTER(handle);
    if (stream)
        sim_check_own_handle(stream, "stream");
    handle->stream = stream;
    handle->workspace = (Span){0};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t bytes) {
    CUBLAS_ENTER(handle);
    if ((uintptr_t)workspace % WORKSPACE_ALIGNMENT)
        sim_fail("misaligned", "cuBLAS needs its workspace at a multiple of %d", WORKSPACE_ALIGNMENT);
    handle->workspace = sim_span("the workspace", (uintptr_t)workspace, bytes, true);
    handle->workspace.name = "cuBLAS's workspace";
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    CUBLAS_ENTER(handle);
    unsigned plain = mode & ~(unsigned)CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    if (plain != CUBLAS_DEFAULT_MATH && plain != CUBLAS_PEDANTIC_MATH && plain != CUBLAS_TF32_TENSOR_OP_MATH)
        sim_fail("not simulated", "cuBLAS's math mode %d", mode);
    handle->tf32 = plain == CUBLAS_TF32_TENSOR_OP_MATH;
    handle->reduces_in_f32 = plain != mode;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode) {
    CUBLAS_ENTER(handle);
    if (mode != CUBLAS_POINTER_MODE_HOST)
        sim_fail("not simulated", "cuBLAS's scalars on the device");
    return CUBLAS_STATUS_SUCCESS;
}

static Matrix matrix(const char *name, const void *pointer, cudaDataType type, cublasOperation_t operation,
                     int64_t rows, int64_t columns, int64_t leading, int64_t stride) {
    bool transposed = operation != CUBLAS_OP_N;
    Matrix stored = {
        name, (uintptr_t)pointer, transposed ? columns : rows, transposed ? rows : columns, leading, stride, transposed,
        type};
    if (rows < 0 || columns < 0 || stride < 0 || (unsigned)operation > CUBLAS_OP_C)
        sim_fail("bad argument", "%s: %s has a negative size or stride, or an unknown operation", sim_call(), name);
    if (leading < MAX(1, stored.rows))
        sim_fail("leading dimension", "%s: %s has %" PRId64 " rows, but a leading dimension of %" PRId64, sim_call(),
                 name, stored.rows, leading);
    return stored;
}

// The scalars are read now, so a graph keeps their values.
static cublasStatus_t submit(cublasHandle_t handle, Product product, const float *alpha, const float *beta) {
    if (product.batch < 0 || !alpha || !beta)
        sim_fail("bad argument", "%s needs alpha, beta, and a batch of 0 or more", sim_call());
    if (!handle->workspace.allocation && sim_is_capturing(handle->stream))
        sim_fail("capture", "%s would allocate in the graph, since its handle has no workspace", sim_call());
    product.alpha = *alpha;
    product.beta = *beta;
    product.tf32 |= handle->tf32 && product.a.type == CUDA_R_32F;
    if (product.c.type == CUDA_R_16BF && !handle->reduces_in_f32)
        sim_fail("narrow reduction", "%s may add partial sums in bf16, since its math mode allows that", sim_call());
    if (!product.m || !product.n || !product.batch)
        return CUBLAS_STATUS_SUCCESS;
    return product_submit(&product, handle->workspace.allocation ? &handle->workspace : NULL, handle->stream);
}

static bool wants_tf32(cudaDataType a, cudaDataType b, cudaDataType c, cublasComputeType_t compute,
                       cublasGemmAlgo_t algorithm) {
    if (algorithm != CUBLAS_GEMM_DEFAULT)
        sim_fail("not simulated", "%s with other than the default algorithm", sim_call());
    return check_types(a, b, c, compute);
}

// Each product comes with sizes of `int` and, under a name that ends in _64, of int64_t.
#define SHAPE(Size) cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, Size m, Size n, Size k
#define SUBMIT(a_stride, b_stride, c_stride, ...)                                                                      \
    CUBLAS_ENTER(handle);                                                                                              \
    return submit(handle,                                                                                              \
                  (Product){.m = m,                                                                                    \
                            .n = n,                                                                                    \
                            .k = k,                                                                                    \
                            .a = matrix("A", (const void *)a, a_type, transa, m, k, lda, a_stride),                    \
                            .b = matrix("B", (const void *)b, b_type, transb, k, n, ldb, b_stride),                    \
                            .c = matrix("C", (const void *)c, c_type, CUBLAS_OP_N, m, n, ldc, c_stride),               \
                            __VA_ARGS__},                                                                              \
                  alpha, beta)

#define SUBMIT_FLOATS(...)                                                                                             \
    const cudaDataType a_type = CUDA_R_32F, b_type = CUDA_R_32F, c_type = CUDA_R_32F;                                  \
    SUBMIT(__VA_ARGS__)
#define CHECKED_TYPES .tf32 = wants_tf32(a_type, b_type, c_type, compute, algorithm)

#define PRODUCTS(Size, suffix)                                                                                         \
    cublasStatus_t cublasSgemm_v2##suffix(SHAPE(Size), const float *alpha, const float *a, Size lda, const float *b,   \
                                          Size ldb, const float *beta, float *c, Size ldc) {                           \
        SUBMIT_FLOATS(0, 0, 0, .batch = 1);                                                                            \
    }                                                                                                                  \
    cublasStatus_t cublasSgemmStridedBatched##suffix(                                                                  \
        SHAPE(Size), const float *alpha, const float *a, Size lda, long long a_stride, const float *b, Size ldb,       \
        long long b_stride, const float *beta, float *c, Size ldc, long long c_stride, Size batch) {                   \
        SUBMIT_FLOATS(a_stride, b_stride, c_stride, .batch = batch);                                                   \
    }                                                                                                                  \
    cublasStatus_t cublasSgemmBatched##suffix(SHAPE(Size), const float *alpha, const float *const a[], Size lda,       \
                                              const float *const b[], Size ldb, const float *beta, float *const c[],   \
                                              Size ldc, Size batch) {                                                  \
        SUBMIT_FLOATS(0, 0, 0, .batch = batch, .tables = true);                                                        \
    }                                                                                                                  \
    cublasStatus_t cublasGemmEx##suffix(SHAPE(Size), const void *alpha, const void *a, cudaDataType a_type, Size lda,  \
                                        const void *b, cudaDataType b_type, Size ldb, const void *beta, void *c,       \
                                        cudaDataType c_type, Size ldc, cublasComputeType_t compute,                    \
                                        cublasGemmAlgo_t algorithm) {                                                  \
        SUBMIT(0, 0, 0, .batch = 1, CHECKED_TYPES);                                                                    \
    }                                                                                                                  \
    cublasStatus_t cublasGemmBatchedEx##suffix(                                                                        \
        SHAPE(Size), const void *alpha, const void *const a[], cudaDataType a_type, Size lda, const void *const b[],   \
        cudaDataType b_type, Size ldb, const void *beta, void *const c[], cudaDataType c_type, Size ldc, Size batch,   \
        cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {                                                     \
        SUBMIT(0, 0, 0, .batch = batch, .tables = true, CHECKED_TYPES);                                                \
    }                                                                                                                  \
    cublasStatus_t cublasGemmStridedBatchedEx##suffix(                                                                 \
        SHAPE(Size), const void *alpha, const void *a, cudaDataType a_type, Size lda, long long a_stride,              \
        const void *b, cudaDataType b_type, Size ldb, long long b_stride, const void *beta, void *c,                   \
        cudaDataType c_type, Size ldc, long long c_stride, Size batch, cublasComputeType_t compute,                    \
        cublasGemmAlgo_t algorithm) {                                                                                  \
        SUBMIT(a_stride, b_stride, c_stride, .batch = batch, CHECKED_TYPES);                                           \
    }

PRODUCTS(int, )
PRODUCTS(int64_t, _64)
