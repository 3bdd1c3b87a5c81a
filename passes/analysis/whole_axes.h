// Follows an axis down through the views that keep it whole. Padding or joining tensors there, rather than on top of
// their views, keeps their layout, and lets all the views of one tensor share the result.
#pragma once

#include "ir/graph.h"

typedef struct {
    const Node *node;
    int axis;
} NodeAxis;

// Where following it ends.
NodeAxis axis_below_views(const Node *node, int axis);

// The views from `node` down to where the axis ends, made again on a `base` that has another size along it.
Node *views_on_resized(Graph *graph, const Node *node, int axis, Node *base);
