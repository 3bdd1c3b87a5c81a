#include "passes/batches/ragged_sums.h"

// Whether the node is linear in the operand, with the others held still.
static bool is_linear_in(const Node *node, int operand) {
    Node *const *in = node->operands;
    switch (node->op) {
    case OP_NEG:
    case OP_SUM:
    case OP_CUMSUM:
    case OP_FOLD:
    case OP_MUL:
    case OP_CONTRACT:
    case OP_CONV_INPUT:
    case OP_CONV_WEIGHT: return true;
    case OP_DIV:
    case OP_CHAIN:
    case OP_CHAIN_DIV: return operand == 0;
    case OP_PAD: return node->attr.number == 0;
    case OP_ROW_SUMS: return operand == 1;
    case OP_SCATTER: return operand == 2 && rows_combiner(node) == OP_ADD && node_is_number(in[0], 0);
    case OP_SELECT: return operand > 0 && node_is_number(in[operand == 1 ? 2 : 1], 0);
    default: return op_class(node->op) == CLASS_VIEW;
    }
}

// Whether the node's value for the whole batch is the sum of its values for the parts.
static bool adds_up(const Node *node, const bool *is_share, const bool *waits) {
    bool is_joint = node->op == OP_ADD || node->op == OP_SUB || node->op == OP_CONCAT;
    int shares = 0;
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        bool fits = is_share[operand->id] ? is_linear_in(node, i) : !waits[operand->id];
        if (is_joint ? !is_share[operand->id] && !node_is_number(operand, 0) : !fits)
            return false;
        shares += is_share[operand->id];
    }
    return !node_has_rows(node) && (is_joint || shares == 1);
}

static bool has_sizes(const Node *node, uint32_t sizes) {
    return dim_declared_sizes(shape_elements(&node->shape)) & sizes;
}

void defer_ragged_sums(const Graph *graph, uint32_t sizes, const bool *waits, Rows *rows, bool *deferred) {
    bool *is_sum = NEW_ARRAY(graph->arena, bool, graph->nodes.count);
    bool *is_share = NEW_ARRAY(graph->arena, bool, graph->nodes.count); // a sum that still has the sizes
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        bool reads_share = false;
        for (int i = 0; i < node->operand_count; i++)
            reads_share |= is_share[node->operands[i]->id];
        is_sum[node->id] = reads_share || rows[node->id].kind == ROWS_REDUCED;
        is_share[node->id] = is_sum[node->id] && has_sizes(node, sizes);
        if ((reads_share && !adds_up(node, is_share, waits)) || (is_share[node->id] && rows_combiner(node) != OP_ADD))
            return;
    }
    for (int id = 0; id < graph->nodes.count; id++) {
        rows[id].kind = is_sum[id] ? ROWS_REDUCED : rows[id].kind;
        deferred[id] |= is_share[id];
    }
}
