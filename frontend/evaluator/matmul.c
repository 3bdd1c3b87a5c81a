// Products of tensors: `@`, and the contraction that einsum shares with it.
#include "frontend/evaluator/operators.h"

Node *tensor_contract(Evaluator *ev, Node *a, Node *b, AxisSet axes) {
    if (a->type == TYPE_F32 && axes)
        return graph_contract(ev->graph, a, b, axes);
    Node *products = graph_binary(ev->graph, OP_MUL, a, b);
    return axes ? graph_reduce(ev->graph, OP_SUM, products, axes) : products;
}

static Node *with_unit_axis(Graph *graph, Node *x, int64_t axis) {
    return graph_reshape(graph, x, shape_insert(x->shape, (int)axis, dim_of(1)));
}

static Node *integer_matmul(Evaluator *ev, Node *a, Node *b) {
    Node *rows = with_unit_axis(ev->graph, a, a->shape.rank),
         *columns = with_unit_axis(ev->graph, b, b->shape.rank - 2);
    AxisSet inner = BIT(MAX(a->shape.rank, b->shape.rank) - 1);
    Node *sums = tensor_contract(ev, rows, columns, inner);
    return graph_reshape(ev->graph, sums, shape_remove(sums->shape, inner));
}

Node *tensor_matmul(Evaluator *ev, Node *a, Node *b) {
    if (!a->shape.rank || !b->shape.rank)
        eval_fail(ev, "`@` does not take a scalar: %s @ %s", tensor_text(ev, a), tensor_text(ev, b));
    Node *left = a->shape.rank == 1 ? with_unit_axis(ev->graph, a, 0) : a;
    Node *right = b->shape.rank == 1 ? with_unit_axis(ev->graph, b, 1) : b;
    int left_inner = (int)left->shape.rank - 1, right_inner = (int)right->shape.rank - 2;
    if (!dim_equal(left->shape.dims[left_inner], right->shape.dims[right_inner]))
        eval_fail(ev, "the inner sizes differ in %s @ %s", tensor_text(ev, a), tensor_text(ev, b));
    Shape rows = shape_reduced(left->shape, BIT(left_inner)), columns = shape_reduced(right->shape, BIT(right_inner));
    Shape shape;
    if (!shape_broadcast(&rows, &columns, &shape))
        eval_fail(ev, "the leading axes do not broadcast in %s @ %s", tensor_text(ev, a), tensor_text(ev, b));
    tensor_check_shape(ev, &shape);
    Node *product = a->type == TYPE_F32 ? graph_matmul(ev->graph, left, right) : integer_matmul(ev, left, right);
    AxisSet added = (left != a ? BIT(shape.rank - 2) : 0) | (right != b ? BIT(shape.rank - 1) : 0);
    return graph_reshape(ev->graph, product, shape_remove(shape, added));
}
