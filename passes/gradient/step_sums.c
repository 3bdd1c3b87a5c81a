#include "passes/gradient/step_sums.h"

#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"

// Whether it sums over axes of two operands, to which the steps can be added.
static bool is_product(const Node *node) {
    if (node->op != OP_CONTRACT && node->op != OP_ROW_SUMS && node->op != OP_CONV_WEIGHT)
        return false;
    return node->operands[0]->shape.rank < MAX_RANK && node->operands[1]->shape.rank < MAX_RANK;
}

// Whether it adds up or rearranges values among which is a product.
static bool leads_to_product(const Node *node) {
    bool is_linear = node->op == OP_ADD || node->op == OP_RESHAPE || node->op == OP_PERMUTE;
    for (int i = node->operand_count - 1; is_linear && i >= 0; i--)
        if (is_product(node->operands[i]) || leads_to_product(node->operands[i]))
            return true;
    return false;
}

static void want(StepSums *sums, const Node *node) {
    vec_push(sums->draft->arena, &sums->builder->wanted, node);
}

void step_sums_ask(StepSums *sums, Node *node) {
    if (is_product(node)) {
        want(sums, node->operands[0]);
        want(sums, node->operands[1]);
    } else if (leads_to_product(node)) {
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
    void **slot = map_slot(draft->arena, &sums->carries, &term->id, sizeof term->id);
    if (*slot)
        return;
    draft->origin = term->origin;
    Node *total = *slot = graph_leaf(draft, OP_ARGUMENT, term->type, term->shape, draft->nodes.count);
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

Node *step_sums_total(const StepSums *sums, const Node *node) {
    Graph *graph = sums->builder->graph;
    if (is_product(node))
        return total_of_product(sums->builder, node);
    if (leads_to_product(node)) {
        Node *operands[2];
        for (int i = 0; i < node->operand_count; i++)
            operands[i] = step_sums_total(sums, node->operands[i]);
        return graph_clone(graph, node, operands);
    }
    const Node *carry = map_get(&sums->carries, &node->id, sizeof node->id);
    if (carry)
        return scan_last(sums->builder, carry);
    return graph_reshape(graph, graph_reduce(graph, OP_SUM, scan_stack(sums->builder, node), BIT(0)), node->shape);
}
