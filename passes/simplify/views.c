// Rules for views. Chains of one kind merge, and a broadcast moves to the end of a chain, where the elementwise rules
// can see it.
#include "common/macros.h"
#include "ir/build.h"
#include "passes/simplify/rules.h"

// The shape that `distinct` must take so that broadcasting it to `to` is the same as broadcasting it to `from` and
// reshaping that. False if the reshape merges an axis that repeats with one that does not.
static bool reshape_distinct(const Shape *distinct, const Shape *from, const Shape *to, Shape *result) {
    *result = *to;
    int source = 0;
    Dim run = dim_of(1); // what is left of the current run of axes that all repeat, or all do not
    bool repeats = false;
    FOR_BITS (axis, shape_long_axes(to)) {
        if (dim_is(run, 1)) {
            while (dim_is(from->dims[source], 1))
                source++;
            repeats = dim_is(distinct->dims[source], 1);
            while (source < from->rank &&
                   (dim_is(from->dims[source], 1) || dim_is(distinct->dims[source], 1) == repeats))
                run = dim_mul(run, from->dims[source++]);
        }
        if (!dim_divides(to->dims[axis], run))
            return false;
        run = dim_div(run, to->dims[axis]);
        if (repeats)
            result->dims[axis] = dim_of(1);
    }
    return true;
}

static Node *simplify_reshape(Graph *graph, const Node *node, Node *x) {
    if (x->op == OP_RESHAPE)
        return graph_reshape(graph, x->operands[0], node->shape);
    Shape shape;
    if (x->op == OP_BROADCAST && reshape_distinct(&x->operands[0]->shape, &x->shape, &node->shape, &shape))
        return graph_broadcast(graph, graph_reshape(graph, x->operands[0], shape), node->shape);
    return NULL;
}

static bool keeps_element_order(const Node *permute) {
    int previous = -1;
    FOR_BITS (axis, shape_long_axes(&permute->shape)) {
        if (permute->attr.order[axis] < previous)
            return false;
        previous = (unsigned char)permute->attr.order[axis];
    }
    return true;
}

static Node *simplify_permute(Graph *graph, const Node *node, Node *x) {
    if (keeps_element_order(node))
        return graph_reshape(graph, x, node->shape);
    if (x->op == OP_BROADCAST)
        return graph_broadcast(graph, graph_permute(graph, x->operands[0], node->attr.order), node->shape);
    if (x->op != OP_PERMUTE)
        return NULL;
    int8_t order[MAX_RANK] = {0};
    for (int axis = 0; axis < node->shape.rank; axis++)
        order[axis] = x->attr.order[node->attr.order[axis]];
    return graph_permute(graph, x->operands[0], order);
}

// A slice that lies within one part of a concatenation.
static Node *slice_part(Graph *graph, const Node *slice, const Node *concat) {
    int axis = slice->attr.axis;
    Dim start = slice->attr.start, length = slice->shape.dims[axis];
    int64_t step = slice->attr.step;
    if (dim_has_rows(length) && step != 1)
        return NULL;
    Dim span = step == 1 ? length : dim_plus(dim_times(length, step), 1 - step);
    for (int i = 0; i < concat->operand_count && dim_at_most(dim_of(0), start); i++) {
        Node *part = concat->operands[i];
        Dim size = part->shape.dims[axis];
        if (!dim_can_add(size, span) || !dim_can_add(size, start))
            return NULL;
        if (dim_at_most(dim_add(start, span), size))
            return graph_slice(graph, part, axis, start, step, length);
        start = dim_sub(start, size);
    }
    return NULL;
}

static Node *simplify_slice(Graph *graph, const Node *node, Node *x) {
    int axis = node->attr.axis;
    Dim length = node->shape.dims[axis];
    if (x->op == OP_BROADCAST) {
        Node *distinct = x->operands[0];
        if (!dim_is(distinct->shape.dims[axis], 1))
            distinct = graph_slice(graph, distinct, axis, node->attr.start, node->attr.step, length);
        return graph_broadcast(graph, distinct, node->shape);
    }
    if (x->op == OP_CONCAT && x->attr.axis == axis)
        return slice_part(graph, node, x);
    if (x->op != OP_SLICE || x->attr.axis != axis)
        return NULL;
    Dim offset = dim_times(node->attr.start, x->attr.step);
    if (!dim_can_add(x->attr.start, offset))
        return NULL;
    return graph_slice(graph, x->operands[0], axis, dim_add(x->attr.start, offset), x->attr.step * node->attr.step,
                       length);
}

Node *simplify_view(Graph *graph, const Node *node) {
    Node *x = node->operands[0];
    if (x->op == OP_CONSTANT)
        return graph_constant_like(graph, node, x->attr.number);
    if (dim_is(shape_elements(&node->shape), 0))
        return graph_constant_like(graph, node, 0);
    switch (node->op) {
    case OP_RESHAPE: return simplify_reshape(graph, node, x);
    case OP_PERMUTE: return simplify_permute(graph, node, x);
    case OP_BROADCAST: return x->op == OP_BROADCAST ? graph_broadcast(graph, x->operands[0], node->shape) : NULL;
    case OP_SLICE: return simplify_slice(graph, node, x);
    case OP_FLIP: return x->op == OP_FLIP ? graph_flip(graph, x->operands[0], x->attr.axes ^ node->attr.axes) : NULL;
    default: return NULL;
    }
}
