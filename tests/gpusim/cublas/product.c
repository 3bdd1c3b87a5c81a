// Checks and runs a batch of products: every element read must have a value, and no element of any C may be another
// C's, an A's or a B's.
#include "tests/gpusim/cublas/product.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// spans[0], [1] and [2] are A, B and C, or their tables. After the tables come the tensors that they may point into.
typedef struct {
    Work work;
    Product product;
    int tensor_count;
} QueuedProduct;

// While a product is checked, this stands among the marks of written bytes for those of C.
enum { MARK_OF_RESULT = 2 };

// A kernel that reads through a table of pointers may use the widest loads.
enum { TABLE_ENTRY_ALIGNMENT = 16 };

static uint64_t extent(const Matrix *matrix, int64_t batch) {
    if (!matrix->rows || !matrix->columns)
        return 0;
    return sizeof(float) *
           (uint64_t)((batch - 1) * matrix->stride + (matrix->columns - 1) * matrix->leading + matrix->rows);
}

static Span table_entry(const QueuedProduct *queued, const Matrix *matrix, const Span *table, int64_t item) {
    const Work *work = &queued->work;
    uint64_t address, bytes = extent(matrix, 1);
    memcpy(&address, sim_span_data(table) + item * 8, sizeof address);
    address = SIM_UNTAGGED(address);
    if (address % TABLE_ENTRY_ALIGNMENT)
        sim_fail("misaligned", "%s: matrix %" PRId64 " of %s", work->name, item, matrix->name);
    for (const Span *tensor = work->spans + 3; tensor < work->spans + 3 + queued->tensor_count; tensor++)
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

// Where matrix number `item` of operand 0, 1 or 2 starts.
static Span locate(const QueuedProduct *queued, int operand, int64_t item) {
    const Product *product = &queued->product;
    const Matrix *matrix = operand == 0 ? &product->a : operand == 1 ? &product->b : &product->c;
    Span span = queued->work.spans[operand];
    if (product->tables)
        return table_entry(queued, matrix, &span, item);
    span.address += (uint64_t)(item * matrix->stride) * sizeof(float);
    return span;
}

typedef enum { READ = 1, APART = 2, CLAIM = 4, WRITE = 8 } Visit;

// Columns that follow each other with no gap are visited as one.
static void visit(const Work *work, const Matrix *matrix, Span span, unsigned what) {
    bool dense = matrix->leading == matrix->rows;
    span.bytes = (uint64_t)(dense ? matrix->rows * matrix->columns : matrix->rows) * sizeof(float);
    for (int64_t column = 0; span.bytes && span.allocation->written && column < (dense ? 1 : matrix->columns);
         column++) {
        uint8_t *marks = span.allocation->written + (span.address - span.allocation->address);
        if (what & READ)
            sim_check_written(&span, work->name);
        if (what & APART && memchr(marks, MARK_OF_RESULT, span.bytes))
            sim_fail("overlap", "%s: a matrix of %s overlaps one of C, in %s", work->name, matrix->name, span.name);
        if (what & (CLAIM | WRITE))
            memset(marks, what & CLAIM ? MARK_OF_RESULT : 1, span.bytes);
        span.address += (uint64_t)matrix->leading * sizeof(float);
    }
}

static int64_t distinct_bytes(const Product *product, const Matrix *matrix) {
    int64_t copies = product->tables || matrix->stride ? product->batch : 1;
    return copies * matrix->rows * matrix->columns * (int64_t)sizeof(float);
}

static bool run_product(Work *work, Counts *counts) {
    const QueuedProduct *queued = (const QueuedProduct *)work;
    const Product *product = &queued->product;
    for (int operand = 0; product->tables && operand < 3; operand++)
        sim_check_written(&work->spans[operand], work->name);
    for (int64_t item = 0; item < product->batch; item++)
        visit(work, &product->c, locate(queued, 2, item), APART | CLAIM | (product->beta == 0 ? 0 : READ));
    for (int64_t item = 0; item < product->batch; item++) {
        visit(work, &product->a, locate(queued, 0, item), READ | APART);
        visit(work, &product->b, locate(queued, 1, item), READ | APART);
    }
    for (int64_t item = 0; item < product->batch; item++) {
        Span a = locate(queued, 0, item), b = locate(queued, 1, item), c = locate(queued, 2, item);
        multiply(product, (float *)sim_span_data(&a), (float *)sim_span_data(&b), (float *)sim_span_data(&c));
        visit(work, &product->c, c, WRITE);
    }
    counts->products++;
    counts->tf32_products += product->tf32;
    int64_t flops = 2 * product->batch * product->m * product->n * product->k;
    counts->product_flops += flops;
    counts->tensor_core_flops += product->tf32 ? flops : 0;
    counts->bytes_moved += distinct_bytes(product, &product->a) + distinct_bytes(product, &product->b) +
                           distinct_bytes(product, &product->c) * (product->beta == 0 ? 1 : 2);
    return true;
}

static Span operand_span(const Product *product, const Matrix *matrix) {
    uint64_t bytes = product->tables ? 8 * (uint64_t)product->batch : extent(matrix, product->batch);
    Span span = sim_span(matrix->name, matrix->pointer, bytes, !product->tables && matrix == &product->c);
    if (matrix->pointer % (product->tables ? 8 : sizeof(float)))
        sim_fail("misaligned", "%s: %s, in %s", sim_call(), matrix->name, span.name);
    return span;
}

void product_submit(const Product *product, const Span *workspace, CUstream stream) {
    Span operands[3];
    operands[0] = operand_span(product, &product->a);
    operands[1] = operand_span(product, &product->b);
    operands[2] = operand_span(product, &product->c);
    const Span *tensors = operands;
    int tensor_count = product->tables ? sim_other_spans(&tensors) : 0, count = 3 + tensor_count;
    Span *spans = sim_calloc((size_t)count + 1, sizeof(Span));
    memcpy(spans, operands, sizeof operands);
    memcpy(spans + 3, tensors, (size_t)tensor_count * sizeof(Span));
    for (int i = 0; workspace && i < count; i++)
        if (spans[i].address < workspace->address + workspace->bytes &&
            workspace->address < spans[i].address + spans[i].bytes)
            sim_fail("overlap", "%s: %s overlaps the workspace", sim_call(), spans[i].name);
    if (workspace)
        spans[count++] = *workspace;
    QueuedProduct *queued = sim_new_work(sizeof *queued, run_product, spans, count);
    free(spans);
    queued->work.computes = true;
    queued->product = *product;
    queued->tensor_count = tensor_count;
    sim_submit(stream, &queued->work);
}
