// Folds constants and algebra. The rules see each node as it is made, so one walk over a graph is enough.
//
//   exp(broadcast(x)) * 1      =>  broadcast(exp(x))
//   sum(broadcast(x))          =>  x * count
//   slice(concat(a, b), of b)  =>  b
#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/rules.h"

#include <math.h>

// The value along `axes` is the same everywhere: sums multiply it, and extremes are it.
static Node *reduce_repeats(Graph *graph, const Node *node, Node *distinct) {
    const Shape *full = &node->operands[0]->shape;
    AxisSet repeated = node->attr.axes & ~shape_long_axes(&distinct->shape);
    Dim count = shape_extent(full, repeated);
    if (dim_is(count, 0) || shape_equal(full, &distinct->shape))
        return NULL;
    Node *reduced = graph_reduce(graph, node->op, distinct, node->attr.axes);
    if (node->op == OP_SUM)
        reduced = graph_binary(graph, OP_MUL, reduced, graph_size(graph, node->type, count));
    return graph_broadcast(graph, reduced, node->shape);
}

static Node *simplify_reduction(Graph *graph, const Node *node) {
    Node *x = node->operands[0];
    if (x->op == OP_BROADCAST)
        return reduce_repeats(graph, node, x->operands[0]);
    if (x->op != OP_CONSTANT)
        return NULL;
    Shape single = shape_reduced(x->shape, shape_all_axes(&x->shape));
    return reduce_repeats(graph, node, graph_constant(graph, x->type, single, x->attr.number));
}

static bool is_filled_with(const Node *node, double number) {
    return node->op == OP_CONSTANT && node->attr.number == number && !signbit(node->attr.number) == !signbit(number);
}

static Node *simplify_concat(Graph *graph, const Node *node) {
    double number = node->operands[0]->attr.number;
    for (int i = 0; i < node->operand_count; i++)
        if (!is_filled_with(node->operands[i], number))
            return NULL;
    return graph_constant_like(graph, node, number);
}

static Node *simplify_node(Graph *graph, const Node *node) {
    if (node->attr.version || !node->operand_count)
        return NULL;
    if (op_class(node->op) == CLASS_ELEMENTWISE && node->op != OP_COPY)
        return simplify_elementwise(graph, node);
    if (op_class(node->op) == CLASS_VIEW)
        return simplify_view(graph, node);
    Node *x = node->operands[0];
    switch (node->op) {
    case OP_SUM:
    case OP_MAX:
    case OP_MIN: return simplify_reduction(graph, node);
    case OP_CONCAT: return simplify_concat(graph, node);
    case OP_PAD: return is_filled_with(x, node->attr.number) ? graph_constant_like(graph, node, x->attr.number) : NULL;
    case OP_DETACH: return x->op == OP_CONSTANT || x->op == OP_DETACH ? x : NULL;
    default: return NULL;
    }
}

bool pass_simplify(Model *model, const PassOptions *options) {
    (void)options;
    FOR_EACH (entry, model->entries.list)
        entry->graph->simplifier = simplify_node;
    model_rewrite(model, NULL, NULL);
    return true;
}
