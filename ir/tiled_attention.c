#include "ir/tiled_attention.h"

#include "common/macros.h"

const TiledPartFacts tiled_parts[TILED_PART_COUNT] = {
    [ATTENTION_QUERY] = {"query", TILED_QUERIES, TILED_DEPTH},
    [ATTENTION_KEY] = {"key", TILED_KEYS, TILED_DEPTH},
    [ATTENTION_VALUE] = {"value", TILED_KEYS, TILED_WIDTH},
    [ATTENTION_MASK] = {"mask", TILED_QUERIES, TILED_KEYS},
    [ATTENTION_KEPT] = {"kept", TILED_QUERIES, TILED_KEYS},
    [ATTENTION_KEPT_SCALE] = {"kept_scale", TILED_QUERIES, TILED_KEYS},
    [ATTENTION_LSE] = {"lse", TILED_QUERIES, TILED_TERMS},
    [ATTENTION_DY] = {"dy", TILED_QUERIES, TILED_WIDTH},
    [ATTENTION_DELTA] = {"delta", TILED_QUERIES, TILED_TERMS},
    [TILED_RESULT] = {"result", TILED_QUERIES, TILED_WIDTH},
    [TILED_NEW_LSE] = {"new_lse", TILED_QUERIES, TILED_TERMS},
    [TILED_NEW_RESULT] = {"new_result", TILED_QUERIES, TILED_WIDTH},
    [TILED_NEW_DELTA] = {"new_delta", TILED_QUERIES, TILED_TERMS},
    [TILED_GRADIENTS + ATTENTION_QUERY] = {"query_gradient", TILED_QUERIES, TILED_DEPTH},
    [TILED_GRADIENTS + ATTENTION_KEY] = {"key_gradient", TILED_KEYS, TILED_DEPTH},
    [TILED_GRADIENTS + ATTENTION_VALUE] = {"value_gradient", TILED_KEYS, TILED_WIDTH},
    [TILED_GRADIENTS + ATTENTION_MASK] = {"score_gradient", TILED_QUERIES, TILED_KEYS},
};

TiledPart tiled_part_of(const Node *node) {
    switch (node->op) {
    case OP_ATTENTION_LSE: return TILED_NEW_LSE;
    case OP_ATTENTION: return TILED_NEW_RESULT;
    case OP_ATTENTION_DELTA: return TILED_NEW_DELTA;
    default: return TILED_GRADIENTS + node->attr.index;
    }
}

TiledPass tiled_pass_of(const Node *node) {
    if (node->op != OP_ATTENTION_GRADIENT)
        return node->op == OP_ATTENTION_DELTA ? TILED_DELTA : TILED_FORWARD;
    return tiled_parts[tiled_part_of(node)].rows == TILED_KEYS ? TILED_BY_KEYS : TILED_BY_QUERIES;
}

bool tiled_reads_matrix(const Node *node, int operand) {
    return op_is_attention(node->op) && (operand < ATTENTION_MASK || operand > ATTENTION_KEPT_SCALE);
}

int tiled_loop(const Kernel *kernel, TiledAxis axis) {
    return kernel->loop_count - TILED_AXIS_COUNT + (int)axis;
}

Dim tiled_extent(const Kernel *kernel, TiledAxis axis) {
    return kernel->extents[tiled_loop(kernel, axis)];
}

Dim tiled_stride(const Kernel *kernel, const Instr *access, TiledAxis axis) {
    Dim stride;
    ENSURE(index_stride(&access->index, tiled_loop(kernel, axis), &stride));
    return stride;
}

LoopSet tiled_head_loops(const Kernel *kernel) {
    return BIT(tiled_loop(kernel, TILED_QUERIES)) - 1;
}

int tiled_product_count(const Kernel *kernel, TiledAxis axis) {
    Instr *const *parts = kernel->attention->parts, *const *gradients = parts + TILED_GRADIENTS;
    bool for_queries = gradients[ATTENTION_QUERY], for_keys = gradients[ATTENTION_KEY];
    if (axis == TILED_DEPTH) {
        bool for_scores = kernel->attention->pass != TILED_DELTA;
        return for_scores + for_queries + for_keys;
    }
    bool for_score_gradient = for_queries || for_keys || gradients[ATTENTION_MASK];
    bool for_result_or_values = parts[TILED_NEW_RESULT] || gradients[ATTENTION_VALUE];
    return for_score_gradient + for_result_or_values;
}

Poly tiled_flops(const Kernel *kernel) {
    Dim scores = kernel_points(kernel, BIT(tiled_loop(kernel, TILED_KEYS) + 1) - 1);
    int64_t terms = 0;
    for (TiledAxis axis = TILED_DEPTH; axis <= TILED_WIDTH; axis++)
        terms += tiled_product_count(kernel, axis) * dim_constant(tiled_extent(kernel, axis));
    return poly_of(dim_times(scores, 2 * terms));
}
