// Opening cuBLAS and cuBLASLt, and products through cublasGemmEx.
#include "common/base/types.h"
#include "common/macros.h"
#include "runtime/cuda/launch/gemm.h"
#include "runtime/cuda/libraries/types.h"

#include <stdlib.h>

enum { A = DLC_MATRIX_A, B = DLC_MATRIX_B, C = DLC_MATRIX_C, LISTED_MATRICES = 3 };

// ---- Opening ----

static bool start_cublas(Gpu *gpu, Error *error) {
    const CudaLibraries *cuda = &gpu->cuda;
    cublasHandle_t handle = NULL;
    if (!CUBLAS(cuda, error, cublasCreate, &handle)) {
        error_append(error,
                     ". Check that the GPU has free memory, and that libcublas.so suits the driver; or do without "
                     "it, by --no-fast-path cublaslt,cublas");
        return FAIL_WITHIN(error, "cuBLAS does not start: ");
    }
    gpu->cublas = handle;
    int version = 0;
    // Setting the stream forgets the workspace, so this comes first and only once.
    if (!CUBLAS(cuda, error, cublasSetStream, handle, gpu->stream) ||
        !CUBLAS(cuda, error, cublasSetMathMode, handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) ||
        !CUBLAS(cuda, error, cublasGetVersion, handle, &version))
        return false;
    gpu_add_path(gpu, PATH_CUBLAS, version);
    return true;
}

static void start_cublas_lt(Gpu *gpu, Error *error) {
    cublasLtHandle_t handle = NULL;
    if (!CUBLAS(&gpu->cuda, error, cublasLtCreate, &handle)) {
        note(stderr, "warning: %s does without cuBLASLt: %s", gpu->name, error->message);
        return;
    }
    gpu->cublas_lt = handle;
    gpu_add_path(gpu, PATH_CUBLASLT, (int64_t)gpu->cuda.cublasLtGetVersion());
}

bool cublas_open(Gpu *gpu, Error *error) {
    if (HAS_BIT(gpu->switched_off, PATH_CUBLAS) && HAS_BIT(gpu->switched_off, PATH_CUBLASLT))
        return true;
    Error reason = {0};
    if (!load_cublas(&gpu->cuda, gpu->driver_version, &reason))
        return (gpu->why_no_cublas = allocate_text(error, "%s", reason.message)) != NULL;
    if (!start_cublas(gpu, error))
        return false;
    if (!HAS_BIT(gpu->switched_off, PATH_CUBLASLT))
        start_cublas_lt(gpu, error);
    return true;
}

void cublas_close(Gpu *gpu) {
    if (gpu->cublas_lt)
        gpu->cuda.cublasLtDestroy(gpu->cublas_lt);
    if (gpu->cublas)
        gpu->cuda.cublasDestroy(gpu->cublas);
    free(gpu->why_no_cublas);
}

// ---- Products ----

cublasComputeType_t cublas_compute_type(const Gpu *gpu, const Gemm *gemm) {
    return gpu->uses_tf32 && gemm->matrices[A].type == DLC_F32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

bool gemm_needs_terms_placed(const Gemm *gemm) {
    return gemm_has(gemm, DLC_MATRIX_BIAS) || (gemm_has(gemm, DLC_MATRIX_ADDEND) && !gemm_adds_in_place(gemm));
}

static bool place_terms(const Launcher *launcher, const Gemm *gemm) {
    Gemm only_terms = *gemm;
    only_terms.k = 0;
    return gemm_run_plain(launcher, &only_terms);
}

// Fills in the list, and leaves it and its matrices described for the call that follows.
static bool list_matrices(const Launcher *launcher, const Gemm *gemm) {
    int64_t count = gemm->batches[0] * gemm->batches[1];
    Operand operands[1 + LISTED_MATRICES] = {
        {gemm->list, gemm->list, LISTED_MATRICES * count * sizeof gemm->list, "a list of matrices", true, true}};
    int64_t numbers[2 + 2 * LISTED_MATRICES] = {count, gemm->batches[1]};
    for (int i = 0; i < LISTED_MATRICES; i++) {
        const GemmMatrix *matrix = &gemm->matrices[i];
        operands[1 + i] = matrix->tensor;
        for (int level = 0; level < 2; level++)
            numbers[2 + 2 * i + level] = matrix->batch_strides[level] * dlc_type_bytes(matrix->type);
    }
    begin_tensor(launcher, &operands[0]);
    if (!launch_kernel(launcher, &(KernelCall){.function = gemm->list_function,
                                               .blocks = CEIL_DIV(count, DLC_LIST_THREADS),
                                               .threads = DLC_LIST_THREADS,
                                               .operand_count = COUNT_OF(operands),
                                               .number_count = COUNT_OF(numbers),
                                               .operands = operands,
                                               .numbers = numbers}))
        return false;
    describe_operands(launcher, operands, COUNT_OF(operands));
    return true;
}

bool gemm_run_cublas(const Launcher *launcher, const Gemm *gemm) {
    if (gemm_needs_terms_placed(gemm) && !place_terms(launcher, gemm))
        return false;
    const Gpu *gpu = launcher->gpu;
    const CudaLibraries *cuda = &gpu->cuda;
    Error *error = launcher->error;
    const GemmMatrix *a = &gemm->matrices[A], *b = &gemm->matrices[B], *c = &gemm->matrices[C];
    cublasOperation_t turn_a = a->transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                      turn_b = b->transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    cudaDataType type = library_types(a->type).cublas, c_type = library_types(c->type).cublas;
    cublasComputeType_t compute = cublas_compute_type(gpu, gemm);
    int64_t m = gemm->m, n = gemm->n, k = gemm->k, count = gemm->batches[0] * gemm->batches[1];
    const float one = 1, kept = gemm_has(gemm, DLC_MATRIX_ADDEND) || gemm_has(gemm, DLC_MATRIX_BIAS) ? 1 : 0;
    if (gemm->list_function >= 0) {
        void *const *list = (void *const *)gemm->list;
        return list_matrices(launcher, gemm) &&
               CUBLAS(cuda, error, cublasGemmBatchedEx_64, gpu->cublas, turn_a, turn_b, m, n, k, &one,
                      (const void *const *)list, type, a->leading, (const void *const *)list + count, type, b->leading,
                      &kept, list + 2 * count, c_type, c->leading, count, compute, CUBLAS_GEMM_DEFAULT);
    }
    const void *a_start = (void *)a->tensor.pointer, *b_start = (void *)b->tensor.pointer;
    void *c_start = (void *)c->tensor.pointer;
    gemm_describe_operands(launcher, gemm);
    if (count == 1)
        return CUBLAS(cuda, error, cublasGemmEx_64, gpu->cublas, turn_a, turn_b, m, n, k, &one, a_start, type,
                      a->leading, b_start, type, b->leading, &kept, c_start, c_type, c->leading, compute,
                      CUBLAS_GEMM_DEFAULT);
    return CUBLAS(cuda, error, cublasGemmStridedBatchedEx_64, gpu->cublas, turn_a, turn_b, m, n, k, &one, a_start, type,
                  a->leading, a->batch_strides[1], b_start, type, b->leading, b->batch_strides[1], &kept, c_start,
                  c_type, c->leading, c->batch_strides[1], count, compute, CUBLAS_GEMM_DEFAULT);
}
