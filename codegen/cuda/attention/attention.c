// A function names one head's matrices and masks, and hands them to a pass of passes.cuh.
#include "codegen/cuda/attention/attention.h"

#include "codegen/cuda/attention/tiling.h"
#include "codegen/cuda/kernels/bodies.h"
#include "common/macros.h"
#include "ir/tiled_attention.h"

extern const EmbeddedFile plain_attention_source[], mma_attention_source[];

static const CudaHeader headers[] = {
    [ENGINE_PLAIN] = {plain_attention_source, 0},
    [ENGINE_MMA] = {mma_attention_source, 80},
};

enum { VECTOR_BYTES = 16 };

static bool is_small_head(const Node *x) {
    Dim size = x->shape.dims[x->shape.rank - 1];
    return dim_is_static(size) && dim_constant(size) <= LARGEST_HEAD;
}

bool can_tile_attention(const Node *node) {
    return is_small_head(node->operands[0]) &&
           (node->op == OP_ATTENTION_DELTA || is_small_head(node->operands[ATTENTION_VALUE]));
}

// ---- Matrices and masks ----

// The index of a head's first element.
static Index head_start(Arena *arena, const Kernel *kernel, const Index *index) {
    Index start = {.constant = index->constant, .terms = NEW_ARRAY(arena, Term, index->term_count)};
    for (int i = 0; i < index->term_count; i++)
        if (!(index->terms[i].atom->loops & ~tiled_head_loops(kernel)))
            start.terms[start.term_count++] = index->terms[i];
    return start;
}

// Whether each row is a whole number of aligned vectors.
static bool is_dense(const Call *call, const Instr *access, TiledAxis columns) {
    const Kernel *kernel = call->kernel;
    int64_t count = VECTOR_BYTES / type_bytes(access->type);

    bool dense = (columns == TILED_DEPTH || columns == TILED_WIDTH) &&
                 dim_is(tiled_stride(kernel, access, columns), 1) &&
                 dim_constant(tiled_extent(kernel, columns)) % count == 0 &&
                 argument_is_aligned(call, access->argument, count) && poly_is_multiple(access->index.constant, count);
    for (int i = 0; i < access->index.term_count; i++) {
        const Term *term = &access->index.terms[i];
        dense &=
            HAS_BIT(term->atom->loops, tiled_loop(kernel, columns)) || dim_multiple(term->coefficient) % count == 0;
    }
    return dense;
}

// Scores have as many columns as there are keys, which their pass sees to.
static int64_t column_count(const Kernel *kernel, TiledPart part) {
    if ((int)part == ATTENTION_DELTA || part == TILED_NEW_DELTA)
        return 1;
    TiledAxis columns = tiled_parts[part].columns;
    return columns == TILED_KEYS ? INT32_MAX : dim_constant(tiled_extent(kernel, columns));
}

static void write_matrix(Writer *writer, TiledPart part) {
    const Kernel *kernel = writer->call->kernel;
    const Instr *access = kernel->attention->parts[part];
    const TiledPartFacts *facts = &tiled_parts[part];
    if (!access) {
        line(writer, "const Absent %s = {};", facts->name);
        return;
    }
    uint32_t finite_factors = kernel->attention->node->attr.attention.finite_factors;
    bool is_finite = (int)part <= ATTENTION_VALUE && HAS_BIT(finite_factors, part);
    Index start = head_start(writer->arena, kernel, &access->index);
    line(writer, "const Matrix<%s%s, %jd, %s, %s> %s = {a%d + (%s), %s, %s, i32(%s)};",
         access->kind == INSTR_LOAD ? "const " : "", stored_type(access->type), (intmax_t)column_count(kernel, part),
         is_dense(writer->call, access, facts->columns) ? "true" : "false", is_finite ? "true" : "false", facts->name,
         access->argument, index_text(writer, &start), size_text(writer, tiled_stride(kernel, access, facts->rows)),
         size_text(writer, tiled_stride(kernel, access, facts->columns)),
         size_text(writer, tiled_extent(kernel, facts->rows)));
}

// A function of a query's and a key's positions.
static void write_mask(Writer *writer, AttentionOperand operand) {
    const Kernel *kernel = writer->call->kernel;
    const Instr *value = kernel->attention->parts[operand];
    open_scope(writer, "const auto %s = [=](i64 i%d, i64 i%d) -> %s", tiled_parts[operand].name,
               tiled_loop(kernel, TILED_QUERIES), tiled_loop(kernel, TILED_KEYS), type_name(value->type));
    line(writer, "return %s;", value_text(writer, value));
    close_definition(writer);
}

// A function of a head's number among those that share the block's keys.
static void write_head(Writer *writer) {
    const Kernel *kernel = writer->call->kernel;
    open_scope(writer, "const auto head_at = [=](u32 member)");
    write_counters(writer, tiled_head_loops(kernel) & ~kernel->parallel, "member");
    for (AttentionOperand operand = 0; operand < ATTENTION_OPERAND_COUNT; operand++)
        if (operand == ATTENTION_MASK || operand == ATTENTION_KEPT)
            write_mask(writer, operand);
        else if (operand != ATTENTION_KEPT_SCALE)
            write_matrix(writer, (TiledPart)operand);
    line(writer, "return Head{query, key, value, mask, kept, %s, lse, dy, delta};",
         value_text(writer, kernel->attention->parts[ATTENTION_KEPT_SCALE]));
    close_definition(writer);
}

// ---- Functions ----

static const char *engine_text(const Writer *writer, AttentionEngine engine, const AttentionTiling *tiling) {
    const Kernel *kernel = writer->call->kernel;
    const char *sizes = arena_format(writer->arena, "%d, %d, %d", tiling->warps, tiling->thread_rows, tiling->streamed);
    if (engine == ENGINE_MMA)
        return arena_format(writer->arena, "MmaEngine<%s>", sizes);
    const Instr *factor =
        kernel->attention->parts[kernel->attention->pass == TILED_DELTA ? ATTENTION_DY : ATTENTION_KEY];
    // Each of the eight threads that share a row takes runs of four results where the columns allow, and else of two.
    bool fills_long_runs = padded_columns(tiled_extent(kernel, TILED_DEPTH)) % 32 == 0 &&
                           padded_columns(tiled_extent(kernel, TILED_WIDTH)) % 32 == 0;
    return arena_format(writer->arena, "PlainEngine<%s, %s, %d>", stored_type(factor->type), sizes,
                        fills_long_runs ? 4 : 2);
}

static void write_pass(Writer *writer, const char *engine, int shared_bytes) {
    const Kernel *kernel = writer->call->kernel;
    const TiledAttention *attention = kernel->attention;
    for (TiledPart part = TILED_RESULT; part < TILED_PART_COUNT; part++)
        write_matrix(writer, part);
    if (attention->pass == TILED_DELTA) {
        write_matrix(writer, (TiledPart)ATTENTION_DY);
        line(writer, "attention_delta<%s>(dy, result, tile, new_delta);", engine);
        return;
    }
    write_head(writer);
    const Attributes *attr = &attention->node->attr;
    line(writer, "const Rules rules = {%s, %s, %s};", constant_text(writer, TYPE_F32, attr->number),
         attr->attention.is_causal ? "true" : "false", attr->masked ? "true" : "false");
    if (attention->pass == TILED_FORWARD)
        line(writer, "attention_forward<%s, %d>(head_at(0), rules, tile, new_lse, new_result);", engine, shared_bytes);
    else if (attention->pass == TILED_BY_QUERIES)
        line(
            writer,
            "attention_by_queries<%s, %d>(head_at(0), rules, tile, result, new_delta, query_gradient, score_gradient);",
            engine, shared_bytes);
    else
        line(writer, "attention_by_keys<%s, %d>(head_at, %s, rules, tile, key_gradient, value_gradient);", engine,
             shared_bytes, size_text(writer, kernel_points(kernel, tiled_head_loops(kernel) & ~kernel->parallel)));
}

static DlcAttentionKernel add_kernel(CudaFunctions *functions, Purpose purpose, const Call *call,
                                     AttentionEngine engine) {
    const Kernel *kernel = call->kernel;
    AttentionTiling tiling = choose_attention_tiling(call, engine);
    bool owns_keys = kernel->attention->pass == TILED_BY_KEYS;
    Dim length = tiled_extent(kernel, owns_keys ? TILED_KEYS : TILED_QUERIES);
    DlcGrid grid = single_block(tiling.warps * WARP, false);
    grid.extents[0] = dim_describe(kernel_points(kernel, kernel->parallel));
    grid.extents[1] = dim_describe(length);
    grid.shares[1] = tiling.owned;
    grid.shared_bytes = tiling.shared_bytes;

    // A head's blocks are neighbours, and so share its keys in the cache. Of causal ones, the busiest starts first.
    Writer writer = writer_create(call, &grid);
    begin_stage(&writer, 0, NO_LOOP);
    line(&writer, "const u32 tiles = tiles_in(%s, %d), head = blockIdx.x / tiles;", size_text(&writer, length),
         tiling.owned);
    line(&writer, "const i32 tile = %sblockIdx.x %% tiles;", owns_keys ? "" : "tiles - 1 - ");
    write_counters(&writer, kernel->parallel, "head");
    write_pass(&writer, engine_text(&writer, engine, &tiling), tiling.shared_bytes);
    purpose.name = arena_format(call->arena, "%s_%s", engine == ENGINE_MMA ? "mma" : "tiled", purpose.name);
    grid.function =
        add_function_with(functions, &headers[engine], purpose, (int)grid.threads, finish_definition(&writer));
    return (DlcAttentionKernel){grid, tiling.streamed};
}

DlcAttention add_attention(CudaFunctions *functions, Purpose purpose, const Call *call) {
    const Kernel *kernel = call->kernel;
    const TiledAttention *tiled = kernel->attention;
    DlcAttention attention = {
        .plain = add_kernel(functions, purpose, call, ENGINE_PLAIN),
        .mma.grid.function = -1,
        .heads = dim_describe(kernel_points(kernel, tiled_head_loops(kernel))),
        .queries = dim_describe(tiled_extent(kernel, TILED_QUERIES)),
        .keys = dim_describe(tiled_extent(kernel, TILED_KEYS)),
        .is_causal = tiled->node->attr.attention.is_causal,
        .owns_keys = tiled->pass == TILED_BY_KEYS,
    };
    for (TiledAxis axis = TILED_DEPTH; axis <= TILED_WIDTH; axis++)
        attention.terms += (int64_t)tiled_product_count(kernel, axis) * padded_columns(tiled_extent(kernel, axis));
    if (tiled->pass != TILED_DELTA && tiled->parts[ATTENTION_KEY]->type == TYPE_BF16)
        attention.mma = add_kernel(functions, purpose, call, ENGINE_MMA);
    return attention;
}
