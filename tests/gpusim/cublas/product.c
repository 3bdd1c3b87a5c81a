// Checks and runs a batch of products: every element read must have a value, and no element of any C may be another
// C's, an A's or a B's.
#include "tests/gpusim/cublas/product.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { A, B, C, ADDEND, BIAS, MATRIX_COUNT };
enum { TABLE_COUNT = C + 1 }; // a product with tables has no addend and no bias

// The first spans are those of the matrices that it has, or of their tables. After the tables come the tensors that
// they may point into.
typedef struct {
    Work work;
    Product product;
    int tensor_count;
    int span_of[MATRIX_COUNT];
} QueuedProduct;

// While a product is checked, this stands among the marks of written bytes for those of C.
enum { MARK_OF_RESULT = 2 };

// A kernel that reads through a table of pointers may use the widest loads.
enum { TABLE_ENTRY_ALIGNMENT = 16 };

static const Matrix *matrix_of(const Product *product, int operand) {
    const Matrix *matrices[] = {&product->a, &product->b, &product->c, &product->addend, &product->bias};
    return matrices[operand];
}

bool check_types(cudaDataType a, cudaDataType b, cudaDataType c, cublasComputeType_t compute) {
    if ((a != CUDA_R_32F && a != CUDA_R_16BF) ||
        (compute != CUBLAS_COMPUTE_32F && compute != CUBLAS_COMPUTE_32F_FAST_TF32))
        sim_fail("not simulated", "%s with other than f32 or bf16 operands and f32 sums", sim_call());
    if (b != a || (c != a && c != CUDA_R_32F) || (a == CUDA_R_16BF && compute != CUBLAS_COMPUTE_32F))
        sim_fail("bad argument", "%s has types that do not go together", sim_call());
    return compute == CUBLAS_COMPUTE_32F_FAST_TF32;
}

static uint64_t extent(const Matrix *matrix, int64_t batch) {
    if (!matrix->rows || !matrix->columns)
        return 0;
    return element_bytes(matrix) *
           (uint64_t)((batch - 1) * matrix->stride + (matrix->columns - 1) * matrix->leading + matrix->rows);
}

static Span table_entry(const QueuedProduct *queued, const Matrix *matrix, const Span *table, int64_t item) {
    const Work *work = &queued->work;
    uint64_t address, bytes = extent(matrix, 1);
    memcpy(&address, sim_span_data(table) + item * 8, sizeof address);
    address = SIM_UNTAGGED(address);
    if (address % TABLE_ENTRY_ALIGNMENT)
        sim_fail("misaligned", "%s: matrix %" PRId64 " of %s", work->name, item, matrix->name);
    const Span *tensors = work->spans + TABLE_COUNT;
    for (const Span *tensor = tensors; tensor < tensors + queued->tensor_count; tensor++)
        if (address >= tensor->address && address + bytes <= tensor->address + tensor->bytes &&
            (tensor->written || matrix != &queued->product.c)) {
            Span span = *tensor;
            span.address = address;
            return span;
        }
    Allocation *allocation = sim_allocation_at(address);
    sim_check_reachable(allocation, address, work->context, work->name);
    if (queued->tensor_count || address < allocation->address ||
        address + bytes > allocation->address + allocation->bytes)
        sim_fail("out of bounds", "%s: matrix %" PRId64 " of %s is not inside its tensor", work->name, item,
                 matrix->name);
    return (Span){
        .allocation = allocation, .address = address, .tensor_base = allocation->address, .name = allocation->name};
}

// Where matrix number `item` of an operand starts.
static Span locate(const QueuedProduct *queued, int operand, int64_t item) {
    const Product *product = &queued->product;
    const Matrix *matrix = matrix_of(product, operand);
    Span span = queued->work.spans[queued->span_of[operand]];
    if (product->tables)
        return table_entry(queued, matrix, &span, item);
    span.address += (uint64_t)(item * matrix->stride) * element_bytes(matrix);
    return span;
}

typedef enum { READ = 1, APART = 2, CLAIM = 4, WRITE = 8 } Visit;

// Columns that follow each other with no gap are visited as one.
static void visit(const Work *work, const Matrix *matrix, Span span, unsigned what) {
    bool dense = matrix->leading == matrix->rows;
    span.bytes = (uint64_t)(dense ? matrix->rows * matrix->columns : matrix->rows) * element_bytes(matrix);
    for (int64_t column = 0; span.bytes && span.allocation->written && column < (dense ? 1 : matrix->columns);
         column++) {
        uint8_t *marks = span.allocation->written + (span.address - span.allocation->address);
        if (what & READ)
            sim_check_written(&span, work->name);
        if (what & APART && memchr(marks, MARK_OF_RESULT, span.bytes))
            sim_fail("overlap", "%s: a matrix of %s overlaps one of C, in %s", work->name, matrix->name, span.name);
        if (what & (CLAIM | WRITE))
            memset(marks, what & CLAIM ? MARK_OF_RESULT : 1, span.bytes);
        span.address += (uint64_t)matrix->leading * element_bytes(matrix);
    }
}

static int64_t distinct_bytes(const Product *product, const Matrix *matrix) {
    int64_t copies = product->tables || matrix->stride ? product->batch : 1;
    return copies * matrix->rows * matrix->columns * (int64_t)element_bytes(matrix);
}

// NVIDIA's conditions for the tensor cores' fast kernels: each column of each matrix starts and ends at 16 bytes.
static bool suits_tensor_cores(const Product *product) {
    uint64_t offsets = 0;
    for (int operand = A; operand <= C; operand++) {
        const Matrix *matrix = matrix_of(product, operand);
        offsets |= (uint64_t)(matrix->rows | matrix->leading | matrix->stride) * element_bytes(matrix);
        offsets |= product->tables ? 0 : matrix->pointer;
    }
    return product->tf32 || (product->a.type == CUDA_R_16BF && offsets % WIDEST_ACCESS == 0);
}

static void count_product(const Product *product, Counts *counts) {
    int64_t flops = 2 * product->batch * product->m * product->n * product->k;
    counts->products++;
    counts->tf32_products += product->tf32;
    counts->product_flops += flops;
    counts->tensor_core_flops += suits_tensor_cores(product) ? flops : 0;
    for (int operand = A; operand < MATRIX_COUNT; operand++)
        counts->bytes_moved += distinct_bytes(product, matrix_of(product, operand));
    if (product->beta != 0 && !product->addend.name)
        counts->bytes_moved += distinct_bytes(product, &product->c);
}

static bool run_product(Work *work, Counts *counts) {
    const QueuedProduct *queued = (const QueuedProduct *)work;
    const Product *product = &queued->product;
    for (int operand = A; product->tables && operand <= C; operand++)
        sim_check_written(&work->spans[operand], work->name);
    bool reads_c = product->beta != 0 && !product->addend.name;
    for (int64_t item = 0; item < product->batch; item++)
        visit(work, &product->c, locate(queued, C, item), APART | CLAIM | (reads_c ? READ : 0));
    for (int64_t item = 0; item < product->batch; item++)
        for (int operand = A; operand < MATRIX_COUNT; operand++)
            if (operand != C && matrix_of(product, operand)->name)
                visit(work, matrix_of(product, operand), locate(queued, operand, item), READ | APART);
    for (int64_t item = 0; item < product->batch; item++) {
        void *data[MATRIX_COUNT] = {0};
        for (int operand = A; operand < MATRIX_COUNT; operand++) {
            if (matrix_of(product, operand)->name) {
                Span span = locate(queued, operand, item);
                data[operand] = sim_span_data(&span);
            }
        }
        multiply(product, data[A], data[B], data[C], data[ADDEND], data[BIAS]);
        visit(work, &product->c, locate(queued, C, item), WRITE);
    }
    count_product(product, counts);
    return true;
}

static Span operand_span(const Product *product, const Matrix *matrix) {
    uint64_t bytes = product->tables ? 8 * (uint64_t)product->batch : extent(matrix, product->batch);
    Span span = sim_span(matrix->name, matrix->pointer, bytes, !product->tables && matrix == &product->c);
    if (matrix->pointer % (product->tables ? 8 : element_bytes(matrix)))
        sim_fail("misaligned", "%s: %s, in %s", sim_call(), matrix->name, span.name);
    return span;
}

cublasStatus_t product_submit(const Product *product, const Span *workspace, CUstream stream) {
    Span operands[MATRIX_COUNT];
    int span_of[MATRIX_COUNT] = {0}, operand_count = 0;
    for (int operand = A; operand < MATRIX_COUNT; operand++) {
        if (matrix_of(product, operand)->name) {
            span_of[operand] = operand_count;
            operands[operand_count++] = operand_span(product, matrix_of(product, operand));
        }
    }
    const Span *tensors = operands;
    int tensor_count = product->tables ? sim_other_spans(&tensors) : 0, count = operand_count + tensor_count;
    Span *spans = sim_calloc((size_t)count + 1, sizeof(Span));
    memcpy(spans, operands, (size_t)operand_count * sizeof(Span));
    memcpy(spans + operand_count, tensors, (size_t)tensor_count * sizeof(Span));
    for (int i = 0; workspace && i < count; i++)
        if (sim_overlap(spans[i].address, spans[i].bytes, workspace->address, workspace->bytes))
            sim_fail("overlap", "%s: %s overlaps the workspace", sim_call(), spans[i].name);
    if (workspace)
        spans[count++] = *workspace;
    QueuedProduct *queued = sim_new_work(sizeof *queued, run_product, spans, count);
    free(spans);
    if (sim_has_fault("refused", sim_call(), sim_context())) {
        sim_release_work(&queued->work);
        return CUBLAS_STATUS_NOT_SUPPORTED;
    }
    queued->work.computes = true;
    queued->product = *product;
    queued->tensor_count = tensor_count;
    memcpy(queued->span_of, span_of, sizeof span_of);
    sim_submit(stream, &queued->work);
    return CUBLAS_STATUS_SUCCESS;
}
