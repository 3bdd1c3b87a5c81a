#include "passes/gradient/step_sums.h"

#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"

// Whether it is such as a weight's gradient: a sum over axes of two operands, to which the steps can be added.
static bool is_product(const Node *node) {
    if (node->op != OP_CONTRACT && node->op != OP_ROW_SUMS && node->op != OP_CONV_WEIGHT)
        return false;
    return !node_has_rows(node) && node->operands[0]->shape.rank < MAX_RANK && node->operands[1]->shape.rank < MAX_RANK;
}

StepSums step_sums_begin(ScanBuilder *builder, Graph *draft) {
    Arena *arena = draft->arena;
    int count = draft->nodes.count;
    StepSums sums = {builder,
                     draft,
                     NEW_ARRAY(arena, bool, count),
                     NEW_ARRAY(arena, bool, count),
                     NEW_ARRAY(arena, Node *, count),
                     NEW_ARRAY(arena, Node *, count),
                     {0}};
    FOR_EACH (item, draft->nodes) {
        const Node *node = *item;
        bool is_linear = node->op == OP_ADD || node->op == OP_RESHAPE || node->op == OP_PERMUTE;
        for (int i = 0; is_linear && i < node->operand_count; i++)
            sums.leads_to_product[node->id] |=
                is_product(node->operands[i]) || sums.leads_to_product[node->operands[i]->id];
    }
    return sums;
}

static void want(StepSums *sums, const Node *node) {
    vec_push(sums->draft->arena, &sums->builder->wanted, node);
}

void step_sums_ask(StepSums *sums, Node *node) {
    if (sums->is_asked[node->id])
        return;
    sums->is_asked[node->id] = true;
    if (is_product(node)) {
        want(sums, node->operands[0]);
        want(sums, node->operands[1]);
    } else if (sums->leads_to_product[node->id]) {
        for (int i = 0; i < node->operand_count; i++)
            step_sums_ask(sums, node->operands[i]);
    } else {
        vec_push(sums->draft->arena, &sums->plain, node);
    }
}

static bool is_stacked(const StepSums *sums, const Node *node) {
    FOR_EACH (wanted, sums->builder->wanted)
        if (scan_stack_base(*wanted) == scan_stack_base(node))
            return true;
    return false;
}

static void add_carry(StepSums *sums, Node *term) {
    Graph *draft = sums->draft;

    draft->origin = term->origin;
    Node *total = sums->carries[term->id] = graph_leaf(draft, OP_ARGUMENT, term->type, term->shape, draft->nodes.count);
    ScanTie tie = {SCAN_CARRIED, total, graph_binary(draft, OP_ADD, total, term),
                   graph_constant_like(sums->builder->graph, term, 0)};
    vec_push(draft->arena, &sums->builder->ties, tie);
}

void step_sums_plan(StepSums *sums) {
    FOR_EACH (term, sums->plain) {
        if (is_stacked(sums, *term))
            want(sums, *term);
        else
            add_carry(sums, *term);
    }
}

// [steps, n, ...] as [steps * n, ...].
static Node *join_steps(Graph *graph, Node *stack) {
    Shape shape = shape_remove(stack->shape, BIT(0));
    return graph_reshape(graph, stack, shape_with(shape, 0, dim_mul(stack->shape.dims[0], shape.dims[0])));
}

static Node *total_of_product(const ScanBuilder *builder, const Node *product) {
    Graph *graph = builder->graph;
    Node *a = scan_stack(builder, product->operands[0]), *b = scan_stack(builder, product->operands[1]);
    if (product->op == OP_CONTRACT)
        return graph_reshape(graph, graph_contract(graph, a, b, product->attr.axes << 1 | BIT(0)), product->shape);
    if (product->op == OP_ROW_SUMS)
        return graph_row_sums(graph, a, b, product->shape.dims[0]);
    return graph_clone(graph, product, (Node *[]){join_steps(graph, a), join_steps(graph, b)});
}

static Node *make_total(StepSums *sums, const Node *node) {
    Graph *graph = sums->builder->graph;
    if (is_product(node))
        return total_of_product(sums->builder, node);
    if (sums->leads_to_product[node->id]) {
        Node *operands[2];
        for (int i = 0; i < node->operand_count; i++)
            operands[i] = step_sums_total(sums, node->operands[i]);
        return graph_clone(graph, node, operands);
    }
    const Node *carry = sums->carries[node->id];
    if (carry)
        return scan_last(sums->builder, carry);
    return graph_reshape(graph, graph_reduce(graph, OP_SUM, scan_stack(sums->builder, node), BIT(0)), node->shape);
}

Node *step_sums_total(StepSums *sums, const Node *node) {
    if (!sums->totals[node->id])
        sums->totals[node->id] = make_total(sums, node);
    return sums->totals[node->id];
}
