#include "passes/whole_axes.h"

#include "common/macros.h"
#include "ir/build.h"

static int axis_below_reshape(const Shape *from, const Shape *to, int axis) {
    Dim inner = shape_extent(to, shape_axes_after(to, axis));
    FOR_BITS (source, shape_long_axes(from))
        if (dim_equal(from->dims[source], to->dims[axis]) &&
            dim_equal(shape_extent(from, shape_axes_after(from, source)), inner))
            return source;
    return -1;
}

// The same axis of the node's operand, or -1 unless the node is a view that keeps it whole. Its size must not be 1.
static int axis_below_view(const Node *view, int axis) {
    switch (view->op) {
    case OP_RESHAPE: return axis_below_reshape(&view->operands[0]->shape, &view->shape, axis);
    case OP_PERMUTE: return view->attr.order[axis];
    case OP_BROADCAST: return dim_is(view->operands[0]->shape.dims[axis], 1) ? -1 : axis;
    default: return -1;
    }
}

NodeAxis axis_below_views(const Node *node, int axis) {
    int below = axis_below_view(node, axis);
    return below < 0 ? (NodeAxis){node, axis} : axis_below_views(node->operands[0], below);
}

Node *views_on_resized(Graph *graph, const Node *node, int axis, Node *base) {
    int below = axis_below_view(node, axis);
    if (below < 0)
        return base;
    Node *source = views_on_resized(graph, node->operands[0], below, base);
    Shape shape = shape_with(node->shape, axis, source->shape.dims[below]);
    switch (node->op) {
    case OP_RESHAPE: return graph_reshape(graph, source, shape);
    case OP_PERMUTE: return graph_permute(graph, source, node->attr.order);
    default: return graph_broadcast(graph, source, shape);
    }
}
