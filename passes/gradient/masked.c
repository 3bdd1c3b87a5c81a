#include "passes/gradient/masked.h"

#include "ir/build.h"

#include <math.h>

// Whether the node can be NaN or infinite although its operands are finite and of ordinary size.
static bool can_go_wrong(const Node *node) {
    switch (node->op) {
    case OP_INPUT:
    case OP_LOG:
    case OP_LOG1P:
    case OP_SQRT:
    case OP_POW: return type_is_float(node->type);
    case OP_DIV: return view_base(node->operands[1])->op != OP_CONSTANT;
    default: return false;
    }
}

// By id: the nodes that the data decides, without any trained weight.
static bool *find_data(const Graph *graph, const bool *active) {
    bool *is_data = NEW_ARRAY(graph->arena, bool, graph->nodes.count);
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        is_data[node->id] = node->op == OP_INPUT;
        for (int i = 0; i < node->operand_count && !active[node->id]; i++)
            is_data[node->id] |= is_data[node->operands[i]->id];
    }
    return is_data;
}

// The masks of a cross-entropy do not count, or every classifier of floats would pay for the copies.
static void find_masked(const Graph *graph, const Node *loss, const bool *is_data, bool *is_masked) {
    bool *is_reached = NEW_ARRAY(graph->arena, bool, graph->nodes.count);
    is_reached[loss->id] = true;
    for (int id = loss->id; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        bool is_mask = node->op == OP_SELECT && is_data[node->operands[0]->id];
        bool masks = is_mask || (is_masked[id] && node->op != OP_LOG_SOFTMAX);
        for (int i = 0; is_reached[id] && i < node->operand_count; i++) {
            int operand = node->operands[i]->id;
            if (!node_passes_gradient(node, i))
                continue;
            is_masked[operand] = masks && (is_masked[operand] || !is_reached[operand]);
            is_reached[operand] = true;
        }
    }
}

Masks masks_find(const Graph *graph, const Node *loss, const bool *active) {
    Masks masks = {NEW_ARRAY(graph->arena, bool, graph->nodes.count),
                   NEW_ARRAY(graph->arena, bool, graph->nodes.count)};
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        masks.may_be_non_finite[node->id] = can_go_wrong(node);
        for (int i = 0; i < node->operand_count; i++)
            if (node_passes_gradient(node, i) || node->op == OP_DETACH)
                masks.may_be_non_finite[node->id] |= masks.may_be_non_finite[node->operands[i]->id];
    }
    find_masked(graph, loss, find_data(graph, active), masks.is_masked);
    return masks;
}

Node *masks_protect(Graph *graph, const Masks *masks, Node *node, int operand) {
    bool is_product = node->op == OP_CONTRACT || node->op == OP_CONV || node->op == OP_CONV_INPUT;
    if (!is_product || !masks->is_masked[node->id] || !masks->may_be_non_finite[node->operands[1 - operand]->id])
        return node;
    Node *other = node->operands[1 - operand];
    Node *is_finite = graph_binary_number(graph, OP_LT, graph_unary(graph, OP_ABS, other), INFINITY);
    Node *stand_in = arena_copy(graph->arena, node, sizeof *node);
    stand_in->operands = NEW_ARRAY(graph->arena, Node *, 2);
    stand_in->operands[operand] = node->operands[operand];
    stand_in->operands[1 - operand] = graph_select(graph, is_finite, other, graph_constant_like(graph, other, 0));
    return stand_in;
}
