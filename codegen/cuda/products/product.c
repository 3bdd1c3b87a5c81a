#include "codegen/cuda/products/product.h"

#include "codegen/cuda/products/affine.h"
#include "common/macros.h"
#include "support/diagnostic.h"

#include <stdlib.h>

extern const EmbeddedFile cuda_product[];

enum { NOT_CHUNKED = -1 }; // in place of the group that is cut into chunks
enum { M = DLC_SIZE_M, N = DLC_SIZE_N, K = DLC_SIZE_K, BATCH, NO_LOOPS, GROUP_COUNT };
enum { A = DLC_MATRIX_A, B = DLC_MATRIX_B, C = DLC_MATRIX_C, ADDEND = DLC_MATRIX_ADDEND, BIAS = DLC_MATRIX_BIAS };
enum { LIST_ALIGNMENT = 16 }; // cuBLAS cannot see the addresses in a list, and may take them to be multiples of this

// A matrix's rows and columns, before any transposition, and then what counts the products.
static const int groups_of[DLC_MATRIX_COUNT][3] = {
    [A] = {M, K, BATCH},
    [B] = {K, N, BATCH},
    [C] = {M, N, BATCH},
    [ADDEND] = {M, N, BATCH},
    [BIAS] = {M, NO_LOOPS, NO_LOOPS},
};
// The two matrices that have each group.
static const int matrices_of[DLC_SIZE_COUNT][2] = {[M] = {C, A}, [N] = {C, B}, [K] = {A, B}};

typedef struct {
    const Call *call;
    Affine accesses[DLC_MATRIX_COUNT];
    LoopOrder groups[GROUP_COUNT];
    LoopOrder outer_batch; // with any loops here, the products are listed
    bool present[DLC_MATRIX_COUNT], staged[DLC_MATRIX_COUNT];
    Type sum_type; // in which cuBLAS sees C and the terms
} Plan;

// ---- Groups of loops ----

static Dim extent_of(const Plan *plan, const LoopOrder *order) {
    Dim extent = dim_of(1);
    for (int i = 0; i < order->count; i++)
        extent = dim_mul(extent, plan->call->kernel->extents[order->loops[i]]);
    return extent;
}

// The innermost loop's stride, which is the group's if it collapses.
static Dim stride_of(const Affine *access, const LoopOrder *order) {
    return order->count ? access->strides[order->loops[order->count - 1]] : dim_of(0);
}

static bool collapses(const Plan *plan, const Affine *access, const LoopOrder *order) {
    for (int i = 1; i < order->count; i++) {
        int outer = order->loops[i - 1], inner = order->loops[i];
        if (!dim_equal(access->strides[outer], dim_mul(access->strides[inner], plan->call->kernel->extents[inner])))
            return false;
    }
    return dim_multiple(stride_of(access, order)) >= 0;
}

static int64_t distance(const Plan *plan, int matrix, int loop) {
    return llabs(dim_at(plan->accesses[matrix].strides[loop], MAX(plan->call->batch, 2)));
}

// Puts the loops in the order in which the matrix has them in memory.
static void sort_loops(const Plan *plan, LoopOrder *order, int matrix) {
    for (int i = 1; i < order->count; i++) {
        int loop = order->loops[i], at = i;
        for (; at > 0 && distance(plan, matrix, order->loops[at - 1]) < distance(plan, matrix, loop); at--)
            order->loops[at] = order->loops[at - 1];
        order->loops[at] = loop;
    }
}

// The smallest step in memory that a loop of the group takes.
static int64_t finest_step(const Plan *plan, int matrix, int group) {
    int64_t finest = INT64_MAX;
    for (int i = 0; i < plan->groups[group].count; i++) {
        int64_t step = distance(plan, matrix, plan->groups[group].loops[i]);
        finest = step ? MIN(finest, step) : finest;
    }
    return finest;
}

static void read_access(Plan *plan, int matrix, const Instr *access) {
    plan->accesses[matrix].argument = access->argument;
    plan->accesses[matrix].type = access->type;
    plan->present[matrix] = true;
    plan->accesses[matrix].offset = access->index.constant;
    plan->accesses[matrix].guard = access->guard;
    for (int loop = 0; loop < plan->call->kernel->loop_count; loop++)
        ENSURE(index_stride(&access->index, loop, &plan->accesses[matrix].strides[loop]));
}

static Plan group_loops(const Call *call, const Instr *a, const Instr *b) {
    const Kernel *kernel = call->kernel;
    const Stage *epilogue = &kernel->stages.items[0];
    const Instr *store = epilogue->effects.items[0];
    ENSURE(epilogue->effects.count == 1 && !is_combining_store(store) && a->type == b->type);
    Plan plan = {.call = call, .sum_type = store->type};
    read_access(&plan, A, a);
    read_access(&plan, B, b);
    read_access(&plan, C, store);
    for (int loop = 0; loop < kernel->loop_count; loop++) {
        bool in_a = distance(&plan, A, loop) != 0, in_b = distance(&plan, B, loop) != 0;
        int group = BATCH;
        if (HAS_BIT(kernel->contraction.depth, loop))
            group = K;
        else if (in_a != in_b)
            group = in_a ? M : N;
        if (!dim_is(kernel->extents[loop], 1))
            plan.groups[group].loops[plan.groups[group].count++] = loop;
    }
    return plan;
}

// ---- The terms that are added to the product ----

typedef struct {
    int count;
    const Instr *loads[MAX_CONTRACTION_TERMS];
} Terms;

// The epilogue is a sum of the product and at most two LOADs, with casts anywhere: see passes/product_terms.c.
static void find_terms(const Instr *value, Terms *terms) {
    if (value->kind == INSTR_LOAD) {
        ENSURE(terms->count < COUNT_OF(terms->loads));
        terms->loads[terms->count++] = value;
        return;
    }
    ENSURE(value->kind == INSTR_PRODUCT ||
           (value->kind == INSTR_SCALAR && (value->op == OP_ADD || value->op == OP_CAST)));
    for (int i = 0; i < COUNT_OF(value->operands) && value->operands[i]; i++)
        find_terms(value->operands[i], terms);
}

static bool varies_only_along(const Plan *plan, const Instr *load, int group) {
    LoopSet others = load->loops;
    for (int i = 0; i < plan->groups[group].count; i++)
        others &= ~BIT(plan->groups[group].loops[i]);
    return !others;
}

// cuBLAS is column-major, so m should be the group along which the result lies. It must be that of a bias.
static bool should_swap_operands(const Plan *plan, const Terms *terms) {
    for (int i = 0; i < terms->count; i++)
        if (varies_only_along(plan, terms->loads[i], M) != varies_only_along(plan, terms->loads[i], N))
            return varies_only_along(plan, terms->loads[i], N);
    return finest_step(plan, C, N) < finest_step(plan, C, M);
}

static void read_terms(Plan *plan, const Terms *terms) {
    for (int i = 0; i < terms->count; i++) {
        int matrix = !plan->present[BIAS] && varies_only_along(plan, terms->loads[i], M) ? BIAS : ADDEND;
        ENSURE(!plan->present[matrix]);
        read_access(plan, matrix, terms->loads[i]);
    }
}

// ---- Which operands cuBLAS can use in place ----

// Whether the matrix is column-major with `rows` as its rows, and if so its leading dimension.
static bool find_leading(const Plan *plan, const Affine *access, int rows, int columns, Dim *leading) {
    Dim height = extent_of(plan, &plan->groups[rows]);
    *leading = plan->groups[columns].count ? stride_of(access, &plan->groups[columns]) : height;
    // Each factor of a stride is an axis's size, and so at least 1. A proof cannot tell that of `length - 4`.
    bool is_multiple = dim_multiple(*leading) > 0 && dim_divides(height, *leading);
    return (!plan->groups[rows].count || dim_is(stride_of(access, &plan->groups[rows]), 1)) &&
           (is_multiple || dim_at_most(height, *leading));
}

static bool describe_layout(const Plan *plan, int matrix, const Affine *access, DlcMatrix *result) {
    int rows = groups_of[matrix][0], columns = groups_of[matrix][1];
    const LoopOrder *orders[] = {&plan->groups[rows], &plan->groups[columns], &plan->groups[BATCH], &plan->outer_batch};
    for (int i = 0; i < COUNT_OF(orders); i++)
        if (!collapses(plan, access, orders[i]))
            return false;
    Dim leading;
    result->transposed = !find_leading(plan, access, rows, columns, &leading);
    if (result->transposed && (matrix >= C || !find_leading(plan, access, columns, rows, &leading)))
        return false;
    result->type = access->type;
    result->offset = poly_describe(access->offset);
    result->leading = dim_describe(leading);
    result->batch_strides[0] = dim_describe(stride_of(access, &plan->outer_batch));
    result->batch_strides[1] = dim_describe(stride_of(access, &plan->groups[BATCH]));
    return true;
}

static bool fits_in_place(const Plan *plan, int matrix) {
    DlcMatrix layout;
    const Affine *access = &plan->accesses[matrix];
    if (access->guard || (matrix >= C && access->type != plan->sum_type))
        return false;
    // cuBLAS cannot hold back from writing a state after a fault, but a copy can.
    if ((matrix == C && plan->call->gated) || !describe_layout(plan, matrix, access, &layout))
        return false;
    if (!plan->outer_batch.count || matrix > C)
        return true;
    // Each matrix in a list of them must be aligned.

    int together = LIST_ALIGNMENT / type_bytes(access->type);
    bool is_aligned = argument_is_aligned(plan->call, access->argument, together);
    return is_aligned && poly_is_multiple(access->offset, together) && layout.batch_strides[0].scale % together == 0 &&
           layout.batch_strides[1].scale % together == 0;
}

static Dim elements_of(const Plan *plan, int matrix) {
    Dim elements = dim_of(1);
    for (int i = 0; i < COUNT_OF(groups_of[matrix]); i++)
        elements = dim_mul(elements, extent_of(plan, &plan->groups[groups_of[matrix][i]]));
    return elements;
}

// Marks the operands that must be staged, and gives their likely number of elements.
static double mark_staged(Plan *plan) {
    double elements = 0;
    for (int matrix = 0; matrix < DLC_MATRIX_COUNT; matrix++) {
        plan->staged[matrix] = plan->present[matrix] && !fits_in_place(plan, matrix);
        elements += plan->staged[matrix] ? (double)dim_at(elements_of(plan, matrix), plan->call->batch) : 0;
    }
    return elements;
}

// Whether two strides lead through the batch, as they do through attention's rows and heads, with nothing staged.
static bool split_batch(Plan *plan) {
    const LoopOrder batch = plan->groups[BATCH];
    for (int split = 1; split < batch.count; split++) {
        Plan trial = *plan;
        trial.groups[BATCH].count = 0;
        for (int i = 0; i < batch.count; i++) {
            LoopOrder *order = i < split ? &trial.outer_batch : &trial.groups[BATCH];
            order->loops[order->count++] = batch.loops[i];
        }
        if (mark_staged(&trial) == 0) {
            *plan = trial;
            return true;
        }
    }
    return false;
}

// Tries each group in the order of each matrix that has it. Among equals, follows the larger matrix.
static Plan choose_orders(Plan plan) {
    sort_loops(&plan, &plan.groups[BATCH], C);
    Plan best = plan;
    double least = -1;
    for (unsigned follow_smaller = 0; follow_smaller < BIT(DLC_SIZE_COUNT); follow_smaller++) {
        for (int group = 0; group < DLC_SIZE_COUNT; group++) {
            const int *pair = matrices_of[group];
            int64_t batch = plan.call->batch;
            int larger =
                dim_at(elements_of(&plan, pair[1]), batch) > dim_at(elements_of(&plan, pair[0]), batch) ? 1 : 0;
            sort_loops(&plan, &plan.groups[group], pair[HAS_BIT(follow_smaller, group) ? 1 - larger : larger]);
        }
        double elements = mark_staged(&plan);
        if (elements == 0 || split_batch(&plan))
            return plan;
        if (least < 0 || elements < least) {
            least = elements;
            best = plan;
        }
    }
    return best;
}

// ---- Staging ----

// The group that runs slowest in a staged copy: the one along which the tensor itself does not lie. Only A and B can be
// transposed, so elsewhere it is always the columns.
static int slow_group(const Plan *plan, int matrix) {
    int rows = groups_of[matrix][0], columns = groups_of[matrix][1];
    return matrix < C && finest_step(plan, matrix, columns) < finest_step(plan, matrix, rows) ? rows : columns;
}

static bool may_be_large(const Plan *plan, int matrix, int64_t patch_bytes) {
    Dim elements = elements_of(plan, matrix);
    return dim_has_rows(elements) || dim_at(elements, 1) > patch_bytes / type_bytes(plan->accesses[matrix].type);
}

// Whether its copy is larger than the tensor, as that of overlapping or padded windows is.
static bool expands(const Plan *plan, int matrix) {
    if (plan->accesses[matrix].guard)
        return true;
    const Kernel *kernel = plan->call->kernel;
    int64_t batch = MAX(plan->call->batch, 2);
    double span = 1;
    for (int loop = 0; loop < kernel->loop_count; loop++)
        span += (double)distance(plan, matrix, loop) * (double)(dim_at(kernel->extents[loop], batch) - 1);
    return (double)dim_at(elements_of(plan, matrix), batch) > span;
}

// The slow group of the largest operand that expands, or NOT_CHUNKED. That of a broadcast operand may have no loops to
// cut.
static int choose_chunked(const Plan *plan, int64_t patch_bytes) {
    int chunked = NOT_CHUNKED;
    int64_t most = 0;
    for (int matrix = A; matrix <= C; matrix++) {
        int64_t elements = dim_at(elements_of(plan, matrix), plan->call->batch);
        if (plan->staged[matrix] && expands(plan, matrix) && may_be_large(plan, matrix, patch_bytes) &&
            plan->groups[slow_group(plan, matrix)].count && elements > most) {
            most = elements;
            chunked = slow_group(plan, matrix);
        }
    }
    return chunked;
}

static bool has_group(int matrix, int group) {
    return groups_of[matrix][0] == group || groups_of[matrix][1] == group;
}

// Generates the copy, and gives the layout that it has in the workspace: [slow group, batch, other group] in chunks,
// and otherwise [batch, slow group, other group].
static Affine stage_matrix(CudaFunctions *functions, Purpose purpose, const Plan *plan, int matrix, int chunked,
                           DlcMatrix *result) {
    int slow = chunked != NOT_CHUNKED ? chunked : slow_group(plan, matrix);
    int batch = groups_of[matrix][2];
    LoopOrder order = plan->groups[chunked != NOT_CHUNKED ? slow : batch];
    order_append(&order, &plan->groups[chunked != NOT_CHUNKED ? batch : slow]);
    int rows = groups_of[matrix][0], columns = groups_of[matrix][1];
    order_append(&order, &plan->groups[slow == rows ? columns : rows]);
    Affine accesses[2] = {plan->accesses[matrix], {.type = matrix < C ? plan->accesses[matrix].type : plan->sum_type}};
    Dim elements = dim_of(1);
    for (int i = order.count - 1; i >= 0; i--) {
        accesses[1].strides[order.loops[i]] = elements;
        elements = dim_mul(elements, plan->call->kernel->extents[order.loops[i]]);
    }
    Call call = *plan->call;
    call.kernel = affine_copy(call.arena, call.kernel, &order, accesses, matrix == C ? 0 : 1);
    Pointer tensor = plan->call->pointers[plan->accesses[matrix].argument];
    tensor.aliased = false;
    call.pointers = (Pointer[]){tensor, {.aligned = true, .widely_aligned = true}};
    call.gated &= matrix == C;
    call.ranged = chunked != NOT_CHUNKED ? BIT(plan->groups[slow].count) - 1 : 0;
    purpose.name = matrix == C ? "scatter_product" : "gather_operand";
    result->copy = add_loops(functions, purpose, &call);
    result->staging = chunked != NOT_CHUNKED ? DLC_STAGING_CHUNKED : DLC_STAGING_WHOLE;
    result->elements = dim_describe(chunked != NOT_CHUNKED ? stride_of(&accesses[1], &plan->groups[slow]) : elements);
    return accesses[1];
}

// ---- The description ----

// Its strides count bytes.
static const char list_definition[] =
    "(const u8 **list, const u8 *a, const u8 *b, const u8 *c, i64 count, i64 inner, i64 a_outer, i64 a_inner,\n"
    "        i64 b_outer, i64 b_inner, i64 c_outer, i64 c_inner) {\n"
    "    const i64 at = (i64)blockIdx.x * blockDim.x + threadIdx.x;\n"
    "    if (at >= count) return;\n"
    "    list[at] = a + at / inner * a_outer + at % inner * a_inner;\n"
    "    list[count + at] = b + at / inner * b_outer + at % inner * b_inner;\n"
    "    list[2 * count + at] = c + at / inner * c_outer + at % inner * c_inner;\n"
    "}\n";

static int add_plain_product(CudaFunctions *functions, const Plan *plan) {
    static const CudaHeader header = {.source = cuda_product};
    const char *operand = type_name(plan->accesses[A].type), *sum = type_name(plan->sum_type);
    const char *definition = arena_format(
        plan->call->arena,
        "(const %s *a, const %s *b, %s *c, const %s *addend, const %s *bias,\n"
        "        i64 m, i64 n, i64 k, i64 inner_batch, i64 has_addend, i64 has_bias,\n"
        "        STRIDES(a), STRIDES(b), STRIDES(c), STRIDES(addend)) {\n"
        "    multiply_tiles(a, b, c, has_addend ? addend : nullptr, has_bias ? bias : nullptr, m, n, k, inner_batch,\n"
        "                   STRIDES_OF(a), STRIDES_OF(b), STRIDES_OF(c), STRIDES_OF(addend));\n}\n",
        operand, operand, sum, sum, sum);
    return add_function_with(functions, &header, (Purpose){"plain_product", "any product"}, DLC_PLAIN_THREADS,
                             definition);
}

static DlcProduct describe_product(CudaFunctions *functions, Purpose purpose, const Plan *plan, int chunked,
                                   int64_t patch_bytes) {
    DlcProduct product = {
        .batches = {dim_describe(extent_of(plan, &plan->outer_batch)),
                    dim_describe(extent_of(plan, &plan->groups[BATCH]))},
        .chunked = chunked == NOT_CHUNKED ? M : chunked,
        .list_function = -1,
        .plain_function = add_plain_product(functions, plan),
    };
    for (int group = 0; group < DLC_SIZE_COUNT; group++)
        product.sizes[group] = dim_describe(extent_of(plan, &plan->groups[group]));
    for (int matrix = 0; matrix < DLC_MATRIX_COUNT; matrix++) {
        DlcMatrix *result = &product.matrices[matrix];
        result->binding = -1;
        if (!plan->present[matrix])
            continue;
        Affine access = plan->accesses[matrix];
        bool is_cut = has_group(matrix, chunked);
        if (plan->staged[matrix]) {
            bool in_chunks = is_cut && matrix <= C && may_be_large(plan, matrix, patch_bytes) &&
                             (chunked == slow_group(plan, matrix) || (matrix < C && expands(plan, matrix)));
            access = stage_matrix(functions, purpose, plan, matrix, in_chunks ? chunked : NOT_CHUNKED, result);
        }
        ENSURE(describe_layout(plan, matrix, &access, result));
        result->binding = plan->accesses[matrix].argument;
        result->chunk_stride = dim_describe(is_cut ? stride_of(&access, &plan->groups[chunked]) : dim_of(0));
    }
    purpose.name = "list_matrices";
    if (plan->outer_batch.count)
        product.list_function = add_function(functions, purpose, DLC_LIST_THREADS, list_definition);
    return product;
}

DlcProduct lower_product(CudaFunctions *functions, Purpose purpose, const Call *call, int64_t patch_bytes) {
    const Contraction *contraction = &call->kernel->contraction;
    Terms terms = {0};
    find_terms(call->kernel->stages.items[0].effects.items[0]->operands[0], &terms);
    Plan plan = group_loops(call, contraction->a, contraction->b);
    if (should_swap_operands(&plan, &terms))
        plan = group_loops(call, contraction->b, contraction->a);
    read_terms(&plan, &terms);
    plan = choose_orders(plan);
    int chunked = choose_chunked(&plan, patch_bytes);
    if (chunked == K) { // each chunk adds to the sums, which must be rounded only once
        plan.sum_type = TYPE_F32;
        mark_staged(&plan);
    }
    return describe_product(functions, purpose, &plan, chunked, patch_bytes);
}
