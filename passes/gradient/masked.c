#include "passes/gradient/masked.h"

#include "common/macros.h"
#include "ir/attention.h"
#include "ir/build.h"
#include "ir/scan.h"

#include <math.h>

static bool may_leave_domain(const Node *node) {
    const Node *restricted = node_restricted_operand(node);
    if (!restricted)
        return false;
    const Node *base = view_base(restricted);
    bool is_divisor = op_restricted(node->op) == RESTRICTED_SECOND;
    return !(base->op == OP_CONSTANT && (is_divisor || base->attr.number > 0));
}

// Whether the node can be NaN or infinite although its operands are finite and of ordinary size.
static bool can_go_wrong(const Node *node) {
    if (node_is_scan(node))
        FOR_EACH (inner, node->attr.body->graph->nodes)
            if (can_go_wrong(*inner))
                return true;
    return type_is_float(node->type) && (node->op == OP_INPUT || may_leave_domain(node));
}

static Masks masks_create(Arena *arena, const Graph *graph) {
    int count = graph->nodes.count;
    return (Masks){NEW_ARRAY(arena, bool, count), NEW_ARRAY(arena, bool, count), NEW_ARRAY(arena, bool, count),
                   NEW_ARRAY(arena, bool, count)};
}

static void spread_forwards(const Graph *graph, const bool *active, const Masks *masks) {
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        masks->may_be_non_finite[node->id] |= can_go_wrong(node);
        masks->is_data[node->id] |= node->op == OP_INPUT;
        for (int i = 0; i < node->operand_count; i++) {
            int operand = node->operands[i]->id;
            masks->is_data[node->id] |= !active[node->id] && masks->is_data[operand];
            if (node_passes_gradient(node, i) || node->op == OP_DETACH)
                masks->may_be_non_finite[node->id] |= masks->may_be_non_finite[operand];
        }
    }
}

// Whether the node leaves out those of the operand's elements that the data tells it to.
static bool masks_by_data(const Masks *masks, const Node *node, int operand) {
    if (node->op == OP_SELECT)
        return masks->is_data[node->operands[0]->id];
    if (node->op != OP_ATTENTION || (operand != ATTENTION_QUERY && operand != ATTENTION_KEY))
        return false;
    const Node *mask = node->operands[ATTENTION_MASK];
    return mask->type == TYPE_BOOL && masks->is_data[mask->id];
}

// The masks of a cross-entropy do not count, or every classifier of floats would pay for the copies.
static void spread_backwards(const Graph *graph, const Masks *masks) {
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        bool exposes = masks->is_exposed[id] || node->op == OP_LOG_SOFTMAX;
        for (int i = 0; masks->is_reached[id] && i < node->operand_count; i++)
            if (node_passes_gradient(node, i)) {
                masks->is_reached[node->operands[i]->id] = true;
                masks->is_exposed[node->operands[i]->id] |= exposes && !masks_by_data(masks, node, i);
            }
    }
}

Masks masks_find(const Graph *graph, const Node *loss, const bool *active) {
    Masks masks = masks_create(graph->arena, graph);
    masks.is_reached[loss->id] = masks.is_exposed[loss->id] = true;
    spread_forwards(graph, active, &masks);
    spread_backwards(graph, &masks);
    return masks;
}

// False if `to` was marked already, or `from` is not.
static bool pass_mark(bool *marks, const Node *from, const Node *to) {
    bool is_new = marks[from->id] && !marks[to->id];
    marks[to->id] |= is_new;
    return is_new;
}

Masks masks_find_in_loop(const Graph *graph, const Masks *outer, Node *const *leaders, const Node *leader, int end,
                         const bool *active) {
    const ScanBody *body = leader->attr.body;
    Masks masks = masks_create(graph->arena, body->graph);
    FOR_EACH (parameter, body->parameters) {
        int operand = leader->operands[parameter->argument->attr.index]->id;
        masks.may_be_non_finite[parameter->argument->id] = outer->may_be_non_finite[operand];
        masks.is_data[parameter->argument->id] = outer->is_data[operand] && !active[parameter->argument->id];
    }
    for (int id = leader->id; id < end; id++)
        if (leaders[id] == leader) {
            int inner = scan_inner(graph->nodes.items[id])->id;
            masks.is_reached[inner] |= outer->is_reached[id];
            masks.is_exposed[inner] |= outer->is_exposed[id];
        }
    for (bool grew = true; grew;) {
        spread_forwards(body->graph, active, &masks);
        spread_backwards(body->graph, &masks);
        grew = false;
        FOR_EACH (carry, body->parameters) {
            if (!carry->next)
                continue;
            grew |= pass_mark(masks.may_be_non_finite, carry->next, carry->argument);
            grew |= pass_mark(masks.is_data, carry->next, carry->argument);
            grew |= pass_mark(masks.is_reached, carry->argument, carry->next);
            grew |= pass_mark(masks.is_exposed, carry->argument, carry->next);
        }
    }
    return masks;
}

// Attention's two products are inside the op, so its gradients are told which factors to take as finite.
static Node *protect_attention(Graph *graph, const Masks *masks, const Node *node) {
    uint32_t doubtful = 0;
    for (int i = ATTENTION_QUERY; i <= ATTENTION_MASK; i++)
        if (masks->may_be_non_finite[node->operands[i]->id])
            doubtful |= BIT(i) | (i == ATTENTION_VALUE ? 0 : BIT(ATTENTION_PROBABILITIES));
    uint32_t of_scores = BIT(ATTENTION_QUERY) | BIT(ATTENTION_KEY);
    uint32_t of_result = BIT(ATTENTION_VALUE) | BIT(ATTENTION_PROBABILITIES);
    uint32_t masked = 0;
    if (!masks->is_exposed[node->id])
        masked = of_scores | of_result;
    else if (masks_by_data(masks, node, ATTENTION_QUERY))
        masked = of_scores;
    Node *stand_in = arena_copy(graph->arena, node, sizeof *node);
    stand_in->attr.attention.finite_factors = doubtful & masked;
    return stand_in;
}

Node *masks_protect(Graph *graph, const Masks *masks, Node *node, int operand) {
    if (node->op == OP_ATTENTION)
        return protect_attention(graph, masks, node);
    bool is_product = node->op == OP_CONTRACT || node->op == OP_CONV || node->op == OP_CONV_INPUT;
    if (!is_product || masks->is_exposed[node->id] || !masks->may_be_non_finite[node->operands[1 - operand]->id])
        return node;
    Node *other = node->operands[1 - operand];
    Node *is_finite = graph_binary_number(graph, OP_LT, graph_unary(graph, OP_ABS, other), INFINITY);
    Node *stand_in = arena_copy(graph->arena, node, sizeof *node);
    stand_in->operands = NEW_ARRAY(graph->arena, Node *, 2);
    stand_in->operands[operand] = node->operands[operand];
    stand_in->operands[1 - operand] = graph_only_where(graph, is_finite, other);
    return stand_in;
}
