// Describes a kernel of attention to the runtime: its matrices, and the tiles and functions that work on them.
#include "codegen/llvm/attention_strips.h"
#include "codegen/llvm/packing.h"
#include "codegen/llvm/tiles.h"
#include "common/abi/cpu_attention.h"
#include "common/macros.h"

#include <string.h>

enum {
    PANEL_VECTORS = 2,         // narrow panels waste little on short rows, and follow a causal mask closely
    MOST_HELD_KEYS = 64 * 256, // beyond this, scratch for every thread costs more than computing the scores twice
};

static OperandFormat format_of(const Instr *load) {
    return (OperandFormat){.stored = load->type, .multiplied = load->type};
}

static bool has_dense_rows(const Kernel *kernel, AttentionOperand operand) {
    return dim_is(tiled_stride(kernel, kernel->attention->parts[operand], tiled_parts[operand].columns), 1);
}

static CpuHeadMatrix describe_matrix(CpuModule *module, const Kernel *kernel, AttentionOperand operand) {
    const Instr *load = kernel->attention->parts[operand];
    const TiledPartFacts *facts = &tiled_parts[operand];
    uint32_t finite_factors = kernel->attention->node->attr.attention.finite_factors;
    CpuHeadMatrix matrix = {
        .columns = dim_constant(tiled_extent(kernel, facts->columns)),
        .element_bytes = type_bytes(load->type),
        .row_stride = dim_describe(tiled_stride(kernel, load, facts->rows)),
        .column_stride = dim_describe(tiled_stride(kernel, load, facts->columns)),
        .is_made_finite = operand != ATTENTION_DY && HAS_BIT(finite_factors, operand),
    };
    bool is_dense = has_dense_rows(kernel, operand);
    SET_FUNCTION(module, matrix.pack,
                 pack_function(module, is_dense ? PACK_ROWS : PACK_ANY, PANEL_VECTORS, format_of(load)));
    if (facts->rows == TILED_KEYS)
        SET_FUNCTION(module, matrix.pack_transposed,
                     pack_function(module, is_dense ? PACK_TRANSPOSED : PACK_ANY, PANEL_VECTORS, format_of(load)));
    return matrix;
}

// A tile's sums take PANEL_VECTORS registers for each row, and must leave some for its operands.
static int64_t tile_rows(const CpuTarget *target) {
    return target->registers > 16 ? 8 : 6;
}

static void describe_products(CpuModule *module, const Kernel *kernel, CpuAttentionKernel *description) {
    for (int i = 0; i < CPU_HEAD_MATRICES; i++)
        if (kernel->attention->parts[head_matrix_operand(i)])
            description->matrices[i] = describe_matrix(module, kernel, head_matrix_operand(i));
    int most = (int)description->tile_rows;
    for (int needed = 1; needed <= most; needed++) {
        // All but the one of the most rows also serve transposed scores, and so look their offsets up.
        TileShape shape = {(int)ROUND_UP(needed, 2), PANEL_VECTORS, .run_stride = needed == most};
        SET_FUNCTION(module, description->tiles[needed], tile_function(module, shape));
    }
}

// Sets the field to a new function of the kernel, which is named after it.
#define SET_STRIP_FUNCTION(field, emit)                                                                                \
    SET_FUNCTION(code->module, description->field, strip_function(code, #field, emit))

static void describe_forward(const AttentionCode *code, CpuAttentionKernel *description) {
    const Kernel *kernel = code->kernel;
    Instr *const *parts = kernel->attention->parts;
    description->has_result = parts[TILED_NEW_RESULT] != NULL;
    SET_STRIP_FUNCTION(weigh, emit_weigh);
    SET_STRIP_FUNCTION(store_queries, emit_store_results);
    if (dim_multiple(tiled_extent(kernel, TILED_QUERIES)) > CPU_MOST_DOT_ROWS ||
        !has_dense_rows(kernel, ATTENTION_QUERY) || !has_dense_rows(kernel, ATTENTION_KEY))
        return;
    SET_FUNCTION(code->module, description->dots,
                 dots_function(code->module, format_of(parts[ATTENTION_QUERY]), format_of(parts[ATTENTION_KEY])));
    SET_STRIP_FUNCTION(add_values, emit_add_values);
}

static void describe_backward(const AttentionCode *code, CpuAttentionKernel *description) {
    const Kernel *kernel = code->kernel;
    Instr *const *gradients = kernel->attention->parts + TILED_GRADIENTS;
    description->has_query_gradient = gradients[ATTENTION_QUERY] != NULL;
    description->has_score_gradient = gradients[ATTENTION_MASK] != NULL;
    SET_STRIP_FUNCTION(load_states, emit_load_states);
    SET_STRIP_FUNCTION(store_queries, emit_store_query_gradients);
    if (kernel->attention->pass != TILED_DELTA)
        SET_STRIP_FUNCTION(differentiate, emit_differentiate);
    if (gradients[ATTENTION_KEY])
        SET_STRIP_FUNCTION(store_keys, emit_store_key_gradients);
    if (gradients[ATTENTION_VALUE])
        SET_STRIP_FUNCTION(store_values, emit_store_value_gradients);
    if (!gradients[ATTENTION_KEY] && !gradients[ATTENTION_VALUE])
        return;
    int64_t keys = MIN(dim_at(tiled_extent(kernel, TILED_KEYS), 1), MOST_HELD_KEYS);
    description->held_keys = description->small_blocks ? 2 * description->panel_width : ROUND_UP(keys, ATTENTION_BLOCK);
    TileShape shape = {(int)description->tile_rows, PANEL_VECTORS, .run_stride = ATTENTION_SCORE_STRIDE};
    SET_FUNCTION(code->module, description->transposed_tile, tile_function(code->module, shape));
}

static void describe_mask(const AttentionCode *code, CpuAttentionKernel *description) {
    const Instr *mask = code->kernel->attention->parts[ATTENTION_MASK];
    if (!mask || mask->kind == INSTR_CONSTANT)
        return;
    description->mask_is_bias = mask->type != TYPE_BOOL;
    description->mask_varies_with_query = HAS_BIT(mask->loops, tiled_loop(code->kernel, TILED_QUERIES));
    SET_STRIP_FUNCTION(find_visible, emit_find_visible);
}

const void *emit_attention_kernel(CpuModule *module, const Kernel *kernel, const char *name) {
    int64_t panel_width = (int64_t)PANEL_VECTORS * module->target.lanes;
    int64_t columns =
        MAX(dim_constant(tiled_extent(kernel, TILED_DEPTH)), dim_constant(tiled_extent(kernel, TILED_WIDTH)));
    AttentionCode code = {module, kernel, name, .sum_stride = ROUND_UP(columns, MAX(panel_width, LINE_FLOATS))};
    CpuAttentionKernel description = {
        .groups = dim_describe(kernel_points(kernel, kernel->parallel)),
        .members = dim_describe(kernel_points(kernel, tiled_head_loops(kernel) & ~kernel->parallel)),
        .queries = dim_describe(tiled_extent(kernel, TILED_QUERIES)),
        .keys = dim_describe(tiled_extent(kernel, TILED_KEYS)),
        .is_causal = kernel->attention->node->attr.attention.is_causal,
        .tile_rows = tile_rows(&module->target),
        .panel_width = panel_width,
        .sum_stride = code.sum_stride,
        .small_blocks = module->options.force_fast_paths,
    };
    SET_FUNCTION(module, description.locate, locate_function(&code));
    if (kernel->attention->pass != TILED_DELTA)
        describe_products(module, kernel, &description);
    describe_mask(&code, &description);
    if (kernel->attention->pass == TILED_FORWARD)
        describe_forward(&code, &description);
    else
        describe_backward(&code, &description);
    int64_t scratch_bytes = attention_scratch_bytes(code.sum_stride, description.held_keys);
    module->scratch_bytes = MAX(module->scratch_bytes, ROUND_UP(scratch_bytes, DLC_ALIGNMENT));
    return table_add(&module->tables, &description, sizeof description);
}
