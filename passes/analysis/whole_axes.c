#include "passes/analysis/whole_axes.h"

#include "common/macros.h"
#include "ir/build.h"

// The same axis of the node's operand, or NO_AXIS unless the node is a view that keeps it whole. Its size must not
// be 1.
static int axis_below_view(const Node *view, int axis) {
    switch (view->op) {
    case OP_RESHAPE: return shape_axis_after_reshape(&view->shape, axis, &view->operands[0]->shape);
    case OP_PERMUTE: return view->attr.order[axis];
    case OP_BROADCAST: return dim_is(view->operands[0]->shape.dims[axis], 1) ? NO_AXIS : axis;
    default: return NO_AXIS;
    }
}

NodeAxis axis_below_views(const Node *node, int axis) {
    int below = axis_below_view(node, axis);
    return below == NO_AXIS ? (NodeAxis){node, axis} : axis_below_views(node->operands[0], below);
}

Node *views_on_resized(Graph *graph, const Node *node, int axis, Node *base) {
    int below = axis_below_view(node, axis);
    if (below == NO_AXIS)
        return base;
    Node *source = views_on_resized(graph, node->operands[0], below, base);
    Shape shape = shape_with(node->shape, axis, source->shape.dims[below]);
    switch (node->op) {
    case OP_RESHAPE: return graph_reshape(graph, source, shape);
    case OP_PERMUTE: return graph_permute(graph, source, node->attr.order);
    default: return graph_broadcast(graph, source, shape);
    }
}
