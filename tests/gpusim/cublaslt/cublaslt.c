// The stand-in for libcublasLt.so.13. NVIDIA's descriptors accept nonsense, so these check all that its headers
// require.
#include "common/macros.h"
#include "tests/gpusim/cublas/product.h"

#include <cublasLt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { A, B, C, D, LAYOUT_COUNT, DEFAULT_ALIGNMENT = 256, WANTED_WORKSPACE_BYTES = 1024 };

struct cublasLtContext {
    Handle handle;
};

typedef struct {
    cudaDataType type;
    int32_t batch;
    int64_t rows, columns, leading, stride;
} Layout;

typedef struct {
    cublasComputeType_t compute;
    int32_t transposes[2];
    uint32_t epilogue;
    uint64_t bias;
} Operation;

typedef struct {
    uint64_t workspace_bytes;
    uint32_t reductions, alignments[LAYOUT_COUNT];
} Preference;

// What the heuristic puts into a cublasLtMatmulAlgo_t. As on hardware, it takes the promised alignments for granted.
typedef struct {
    uint64_t problem, workspace_bytes;
    uint32_t alignments[LAYOUT_COUNT];
} Algorithm;

// ---- Handles and descriptors ----

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    SIM_ENTER;
    sim_forbid_during_capture();
    if (sim_has_fault("unopened", sim_call(), sim_context()))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = sim_new_handle("cuBLASLt handle", sizeof **handle, sim_context());
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
    SIM_ENTER;
    sim_check_own_handle(handle, "cuBLASLt handle");
    handle->handle.destroyed = true;
    return CUBLAS_STATUS_SUCCESS;
}

size_t cublasLtGetVersion(void) {
    return (size_t)sim_setting("GPUSIM_CUBLAS_VERSION", CUBLAS_VERSION);
}

static void *copy_of(const void *descriptor, size_t bytes) {
    return memcpy(sim_calloc(1, bytes), descriptor, bytes);
}

static cublasStatus_t destroy(void *descriptor) {
    free(descriptor);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t set_field(void *field, size_t field_bytes, const void *value, size_t bytes) {
    if (!value || bytes != field_bytes)
        sim_fail("bad argument", "%s: the attribute takes %zu bytes, and not %zu", sim_call(), field_bytes, bytes);
    memcpy(field, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

#define SET(field) set_field(&(field), sizeof(field), value, bytes)

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
    *layout = copy_of(&(Layout){type, 1, (int64_t)rows, (int64_t)columns, leading, 0}, sizeof(Layout));
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
    return destroy(layout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t descriptor,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void *value,
                                                size_t bytes) {
    SIM_ENTER;
    Layout *layout = (Layout *)descriptor;
    switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return SET(layout->batch);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return SET(layout->stride);
    default: sim_fail("not simulated", "attribute %d of a matrix layout", attribute);
    }
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation, cublasComputeType_t compute,
                                        cudaDataType_t scale_type) {
    if (scale_type != CUDA_R_32F)
        sim_fail("bad argument", "sums in f32 need alpha and beta in f32");
    *operation = copy_of(&(Operation){compute, .epilogue = CUBLASLT_EPILOGUE_DEFAULT}, sizeof(Operation));
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
    return destroy(operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t descriptor, cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t bytes) {
    SIM_ENTER;
    Operation *operation = (Operation *)descriptor;
    switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return SET(operation->transposes[A]);
    case CUBLASLT_MATMUL_DESC_TRANSB: return SET(operation->transposes[B]);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return SET(operation->epilogue);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return SET(operation->bias);
    default: sim_fail("not simulated", "attribute %d of a product", attribute);
    }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *descriptor) {
    Preference preference = {.reductions = CUBLASLT_REDUCTION_SCHEME_MASK};
    for (int i = 0; i < LAYOUT_COUNT; i++)
        preference.alignments[i] = DEFAULT_ALIGNMENT;
    *descriptor = copy_of(&preference, sizeof preference);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
    return destroy(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t descriptor,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void *value,
                                                    size_t bytes) {
    SIM_ENTER;
    Preference *preference = (Preference *)descriptor;
    switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return SET(preference->workspace_bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return SET(preference->reductions);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return SET(preference->alignments[A]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return SET(preference->alignments[B]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return SET(preference->alignments[C]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return SET(preference->alignments[D]);
    // Only NVIDIA's cuDNN sets this, and then passes over its engines that need cuBLASLt.
    case CUBLASLT_MATMUL_PREF_IMPL_MASK: return CUBLAS_STATUS_NOT_SUPPORTED;
    default: sim_fail("not simulated", "attribute %d of a preference", attribute);
    }
}

// ---- Products ----

static Matrix matrix_from(const char *name, const Layout *layout, bool transposed, int64_t rows, int64_t columns,
                          int64_t batch) {
    if (layout->rows != (transposed ? columns : rows) || layout->columns != (transposed ? rows : columns) ||
        layout->rows < 1 || layout->columns < 1 || layout->batch != batch || batch < 1 || layout->stride < 0)
        sim_fail("bad argument", "%s: the sizes or the batch of %s do not suit the others", sim_call(), name);
    if (layout->leading < layout->rows)
        sim_fail("leading dimension", "%s: %s has %" PRId64 " rows, but a leading dimension of %" PRId64, sim_call(),
                 name, layout->rows, layout->leading);
    return (Matrix){name, 0, layout->rows, layout->columns, layout->leading, layout->stride, transposed, layout->type};
}

// Without its matrices' pointers, or its scalars.
static Product product_from(const Operation *operation, const Layout *const *layouts) {
    for (int i = A; i <= B; i++)
        if (operation->transposes[i] != CUBLAS_OP_N && operation->transposes[i] != CUBLAS_OP_T)
            sim_fail("bad argument", "%s has an unknown operation", sim_call());
    int64_t m = layouts[D]->rows, n = layouts[D]->columns, batch = layouts[D]->batch;
    int64_t k = operation->transposes[A] ? layouts[A]->rows : layouts[A]->columns;
    Product product = {m,
                       n,
                       k,
                       batch,
                       .a = matrix_from("A", layouts[A], operation->transposes[A], m, k, batch),
                       .b = matrix_from("B", layouts[B], operation->transposes[B], k, n, batch),
                       .c = matrix_from("D", layouts[D], false, m, n, batch),
                       .addend = matrix_from("C", layouts[C], false, m, n, batch),
                       .tf32 = check_types(layouts[A]->type, layouts[B]->type, layouts[D]->type, operation->compute)};
    if (layouts[C]->type != layouts[D]->type)
        sim_fail("bad argument", "%s: C and D have different types", sim_call());
    if (operation->epilogue == CUBLASLT_EPILOGUE_BIAS && !operation->bias)
        sim_fail("bad argument", "%s needs the bias's pointer, whose alignment decides the algorithm", sim_call());
    if (operation->epilogue == CUBLASLT_EPILOGUE_BIAS)
        product.bias = (Matrix){"the bias", operation->bias, m, 1, m, .type = layouts[D]->type};
    else if (operation->epilogue != CUBLASLT_EPILOGUE_DEFAULT)
        sim_fail("not simulated", "cuBLASLt's epilogue %u", operation->epilogue);
    return product;
}

// All that an algorithm is chosen for, as one number.
static uint64_t hash_problem(const Operation *operation, const Layout *const *layouts) {
    enum { FACTOR = 1000003 };
    uint64_t hash = operation->compute + FACTOR * (operation->epilogue + FACTOR * (operation->bias % WIDEST_ACCESS));
    for (int i = 0; i < LAYOUT_COUNT; i++) {
        const Layout *layout = layouts[i];
        int64_t fields[] = {layout->type,
                            layout->batch,
                            layout->rows,
                            layout->columns,
                            layout->leading,
                            layout->stride,
                            i <= B && operation->transposes[i]};
        for (int field = 0; field < COUNT_OF(fields); field++)
            hash = hash * FACTOR + (uint64_t)fields[field];
    }
    return hash;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t descriptor, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int *count) {
    SIM_ENTER;
    sim_check_own_handle(handle, "cuBLASLt handle");
    const Layout *layouts[] = {(Layout *)a, (Layout *)b, (Layout *)c, (Layout *)d};
    const Preference *preference = (const Preference *)descriptor;
    Product product = product_from((const Operation *)operation, layouts);
    if (wanted < 1)
        sim_fail("bad argument", "%s is asked for no algorithm", sim_call());
    if (product.c.type == CUDA_R_16BF && (preference->reductions & ~(uint32_t)CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE))
        sim_fail("narrow reduction", "%s may choose to add partial sums in bf16", sim_call());
    *count = !sim_has_fault("unplanned", sim_call(), sim_context());
    if (!*count)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    Algorithm algorithm = {.problem = hash_problem((const Operation *)operation, layouts),
                           .workspace_bytes = MIN(preference->workspace_bytes, WANTED_WORKSPACE_BYTES)};
    memcpy(algorithm.alignments, preference->alignments, sizeof algorithm.alignments);
    results[0] = (cublasLtMatmulHeuristicResult_t){.workspaceSize = algorithm.workspace_bytes, .wavesCount = 1};
    memcpy(&results[0].algo, &algorithm, sizeof algorithm);
    return CUBLAS_STATUS_SUCCESS;
}

static void check_promises(const Algorithm *algorithm, const Product *product, const void *workspace, size_t bytes) {
    const Matrix *matrices[] = {&product->a, &product->b, &product->addend, &product->c};
    for (int i = 0; i < LAYOUT_COUNT; i++)
        if (!algorithm->alignments[i] || matrices[i]->pointer % algorithm->alignments[i])
            sim_fail("misaligned", "%s: the heuristic was told that %s lies at a multiple of %u", sim_call(),
                     matrices[i]->name, algorithm->alignments[i]);
    if ((uintptr_t)workspace % WORKSPACE_ALIGNMENT)
        sim_fail("misaligned", "cuBLASLt needs its workspace at a multiple of %d", WORKSPACE_ALIGNMENT);
    if (bytes < algorithm->workspace_bytes)
        sim_fail("bad argument", "%s has less workspace than its algorithm needs", sim_call());
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void *alpha, const void *a,
                              cublasLtMatrixLayout_t a_layout, const void *b, cublasLtMatrixLayout_t b_layout,
                              const void *beta, const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *chosen, void *workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
    SIM_ENTER;
    sim_check_own_handle(handle, "cuBLASLt handle");
    const Layout *layouts[] = {(Layout *)a_layout, (Layout *)b_layout, (Layout *)c_layout, (Layout *)d_layout};
    Product product = product_from((const Operation *)operation, layouts);
    if (!chosen)
        sim_fail("not simulated", "%s without an algorithm", sim_call());
    Algorithm algorithm;
    memcpy(&algorithm, chosen, sizeof algorithm);
    if (!alpha || !beta || algorithm.problem != hash_problem((const Operation *)operation, layouts))
        sim_fail("bad argument", "%s needs alpha, beta, and an algorithm that was chosen for it", sim_call());
    if (c == d && memcmp(layouts[C], layouts[D], sizeof(Layout)) != 0)
        sim_fail("overlap", "%s: C and D are in one place, but have different layouts", sim_call());
    product.alpha = *(const float *)alpha;
    product.beta = *(const float *)beta;
    product.a.pointer = (uintptr_t)a;
    product.b.pointer = (uintptr_t)b;
    product.addend.pointer = (uintptr_t)c;
    product.c.pointer = (uintptr_t)d;
    check_promises(&algorithm, &product, workspace, workspace_bytes);
    if (c == d || product.beta == 0)
        product.addend = (Matrix){0};
    if (!workspace_bytes)
        return product_submit(&product, NULL, stream);
    Span span = sim_span("the workspace", (uintptr_t)workspace, workspace_bytes, true);
    span.name = "cuBLASLt's workspace";
    return product_submit(&product, &span, stream);
}
