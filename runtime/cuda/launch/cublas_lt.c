// Products through cuBLASLt, which adds a bias and another matrix as it goes. It keeps what its heuristic has found, so
// each call simply asks again. The first choice is taken, since choosing by time would not repeat.
#include "common/macros.h"
#include "runtime/cuda/launch/gemm.h"
#include "runtime/cuda/libraries/types.h"

enum { A, B, C, D, LAYOUT_COUNT }; // cuBLASLt's names: D = A B + C

typedef struct {
    const CudaLibraries *cuda;
    const GemmMatrix *matrices[LAYOUT_COUNT];
    cublasLtMatrixLayout_t layouts[LAYOUT_COUNT];
    cublasLtMatmulDesc_t operation;
    cublasLtMatmulPreference_t preference;
    cublasLtMatmulHeuristicResult_t choice;
} Matmul;

// Each attribute has a type of a certain size, which cublasLt.h gives.
#define SET(function, descriptor, attribute, Type, value)                                                              \
    (matmul->cuda->function(descriptor, attribute, &(Type){value}, sizeof(Type)) == CUBLAS_STATUS_SUCCESS)
#define SET_LAYOUT(layout, name, ...)                                                                                  \
    SET(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_##name, __VA_ARGS__)
#define SET_OPERATION(name, ...)                                                                                       \
    SET(cublasLtMatmulDescSetAttribute, matmul->operation, CUBLASLT_MATMUL_DESC_##name, __VA_ARGS__)
#define SET_PREFERENCE(name, ...)                                                                                      \
    SET(cublasLtMatmulPreferenceSetAttribute, matmul->preference, CUBLASLT_MATMUL_PREF_##name, __VA_ARGS__)

static bool describe_layouts(Matmul *matmul, int32_t batch) {
    for (int i = 0; i < LAYOUT_COUNT; i++) {
        const GemmMatrix *matrix = matmul->matrices[i];
        if (matmul->cuda->cublasLtMatrixLayoutCreate(&matmul->layouts[i], library_types(matrix->type).cublas,
                                                     matrix->rows, matrix->columns,
                                                     matrix->leading) != CUBLAS_STATUS_SUCCESS)
            return false;
        if (batch > 1 && !(SET_LAYOUT(matmul->layouts[i], BATCH_COUNT, int32_t, batch) &&
                           SET_LAYOUT(matmul->layouts[i], STRIDED_BATCH_OFFSET, int64_t, matrix->batch_strides[1])))
            return false;
    }
    return true;
}

static bool describe_operation(Matmul *matmul, const Gpu *gpu, const Gemm *gemm) {
    if (matmul->cuda->cublasLtMatmulDescCreate(&matmul->operation, cublas_compute_type(gpu, gemm), CUDA_R_32F) !=
            CUBLAS_STATUS_SUCCESS ||
        !SET_OPERATION(TRANSA, int32_t, matmul->matrices[A]->transposed ? CUBLAS_OP_T : CUBLAS_OP_N) ||
        !SET_OPERATION(TRANSB, int32_t, matmul->matrices[B]->transposed ? CUBLAS_OP_T : CUBLAS_OP_N))
        return false;
    return !gemm_has(gemm, DLC_MATRIX_BIAS) ||
           (SET_OPERATION(EPILOGUE, uint32_t, CUBLASLT_EPILOGUE_BIAS) &&
            SET_OPERATION(BIAS_POINTER, uint64_t, gemm->matrices[DLC_MATRIX_BIAS].tensor.pointer));
}

// Left to itself, it would assume an alignment of 256, and might add partial sums in bf16.
static bool describe_preference(Matmul *matmul, const Gpu *gpu) {
    return matmul->cuda->cublasLtMatmulPreferenceCreate(&matmul->preference) == CUBLAS_STATUS_SUCCESS &&
           SET_PREFERENCE(MAX_WORKSPACE_BYTES, uint64_t, gpu_cublas_workspace_bytes(gpu)) &&
           SET_PREFERENCE(REDUCTION_SCHEME_MASK, uint32_t, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) &&
           SET_PREFERENCE(MIN_ALIGNMENT_A_BYTES, uint32_t, gemm_alignment(matmul->matrices[A])) &&
           SET_PREFERENCE(MIN_ALIGNMENT_B_BYTES, uint32_t, gemm_alignment(matmul->matrices[B])) &&
           SET_PREFERENCE(MIN_ALIGNMENT_C_BYTES, uint32_t, gemm_alignment(matmul->matrices[C])) &&
           SET_PREFERENCE(MIN_ALIGNMENT_D_BYTES, uint32_t, gemm_alignment(matmul->matrices[D]));
}

// Whether it has an algorithm. Call matmul_free whatever the result.
static bool matmul_plan(Matmul *matmul, const Gpu *gpu, const Gemm *gemm) {
    const GemmMatrix *matrices = gemm->matrices, *result = &matrices[DLC_MATRIX_C];
    const GemmMatrix *addend = gemm_has(gemm, DLC_MATRIX_ADDEND) ? &matrices[DLC_MATRIX_ADDEND] : result;
    *matmul = (Matmul){&gpu->cuda, .matrices = {&matrices[DLC_MATRIX_A], &matrices[DLC_MATRIX_B], addend, result}};
    const cublasLtMatrixLayout_t *layouts = matmul->layouts;
    int found = 0;
    return gemm_suits_cublas_lt(gemm) && describe_layouts(matmul, (int32_t)gemm->batches[1]) &&
           describe_operation(matmul, gpu, gemm) && describe_preference(matmul, gpu) &&
           gpu->cuda.cublasLtMatmulAlgoGetHeuristic(gpu->cublas_lt, matmul->operation, layouts[A], layouts[B],
                                                    layouts[C], layouts[D], matmul->preference, 1, &matmul->choice,
                                                    &found) == CUBLAS_STATUS_SUCCESS &&
           found > 0 && matmul->choice.state == CUBLAS_STATUS_SUCCESS;
}

static void matmul_free(const Matmul *matmul) {
    if (matmul->preference)
        matmul->cuda->cublasLtMatmulPreferenceDestroy(matmul->preference);
    if (matmul->operation)
        matmul->cuda->cublasLtMatmulDescDestroy(matmul->operation);
    for (int i = 0; i < LAYOUT_COUNT; i++)
        if (matmul->layouts[i])
            matmul->cuda->cublasLtMatrixLayoutDestroy(matmul->layouts[i]);
}

// Others have met misaligned accesses with a bias that is not at a multiple of 16 bytes.
bool gemm_suits_cublas_lt(const Gemm *gemm) {
    return gemm->list_function < 0 && gemm->batches[1] <= INT32_MAX &&
           (!gemm_has(gemm, DLC_MATRIX_BIAS) || gemm_alignment(&gemm->matrices[DLC_MATRIX_BIAS]) == WIDEST_ACCESS);
}

bool gemm_has_cublas_lt_algorithm(const Gpu *gpu, const Gemm *gemm) {
    Matmul matmul;
    bool has_algorithm = matmul_plan(&matmul, gpu, gemm);
    matmul_free(&matmul);
    return has_algorithm;
}

static bool matmul_run(const Matmul *matmul, const Launcher *launcher, const Gemm *gemm) {
    const Gpu *gpu = launcher->gpu;
    const float one = 1, kept = gemm_has(gemm, DLC_MATRIX_ADDEND) ? 1 : 0;
    const cublasLtMatrixLayout_t *layouts = matmul->layouts;
    void *starts[LAYOUT_COUNT];
    for (int i = 0; i < LAYOUT_COUNT; i++)
        starts[i] = (void *)matmul->matrices[i]->tensor.pointer;
    gemm_describe_operands(launcher, gemm);
    return CUBLAS(&gpu->cuda, launcher->error, cublasLtMatmul, gpu->cublas_lt, matmul->operation, &one, starts[A],
                  layouts[A], starts[B], layouts[B], &kept, starts[C], layouts[C], starts[D], layouts[D],
                  &matmul->choice.algo, (void *)gpu->workspace, gpu_cublas_workspace_bytes(gpu), gpu->stream);
}

bool gemm_run_cublas_lt(const Launcher *launcher, const Gemm *gemm, bool *has_run) {
    Matmul matmul;
    *has_run = matmul_plan(&matmul, launcher->gpu, gemm);
    bool ok = !*has_run || matmul_run(&matmul, launcher, gemm);
    matmul_free(&matmul);
    return ok;
}
