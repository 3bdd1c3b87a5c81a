#include "passes/analysis/readers.h"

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
    Shape from = shape_squeezed(reshape->operands[0]->shape), to = shape_squeezed(reshape->shape);
    return shape_equal(&from, &to);
}

const Node *without_reshapes(const Node *node) {
    while (node->op == OP_RESHAPE)
        node = node->operands[0];
    return node;
}
