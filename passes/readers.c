#include "passes/readers.h"

const Node **find_sole_readers(const Graph *graph) {
    const int *uses = graph_count_uses(graph);
    const Node **readers = NEW_ARRAY(graph->arena, const Node *, graph->nodes.count);
    FOR_EACH (node, graph->nodes)
        for (int i = 0; i < (*node)->operand_count; i++)
            if (uses[(*node)->operands[i]->id] == 1)
                readers[(*node)->operands[i]->id] = *node;
    return readers;
}

bool reshape_keeps_long_axes(const Node *reshape) {
    const Shape *from = &reshape->operands[0]->shape, *to = &reshape->shape;
    Shape a = shape_remove(*from, ~shape_long_axes(from)), b = shape_remove(*to, ~shape_long_axes(to));
    return shape_equal(&a, &b);
}
