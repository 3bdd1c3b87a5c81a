#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/logits/passes.h"
#include "passes/logits/region.h"

typedef struct {
    const PassOptions *options;
    const int *uses; // by old id, as is the next
    Node **map;
    const Node *slice; // the one that is being moved
} Slicer;

// The axis of the node's operands that becomes this one, place by place. NO_AXIS if there is none.
static int operand_axis(const Node *node, int axis) {
    if (node->op == OP_PERMUTE)
        return node->attr.order[axis];
    if (node->op == OP_RESHAPE)
        return shape_axis_after_reshape(&node->shape, axis, &node->operands[0]->shape);
    bool is_elementwise = op_class(node->op) == CLASS_ELEMENTWISE && node->op != OP_COPY && node->op != OP_CHECK;
    return is_elementwise ? axis : NO_AXIS;
}

// Whether the node comes from logits that nothing else reads, and the axis counts their tokens.
static bool counts_tokens(const Slicer *slicer, const Node *node, int axis) {
    Projection projection;
    if (slicer->uses[node->id] > 1)
        return false;
    if (is_projection_to_classes(node, slicer->options, &projection))
        return axis != projection.class_axis;
    int inner = operand_axis(node, axis);
    for (int i = 0; i < node->operand_count && inner != NO_AXIS; i++)
        if (counts_tokens(slicer, node->operands[i], inner))
            return true;
    return false;
}

static Node *sliced(Graph *into, const Slicer *slicer, const Node *old, int axis) {
    const Node *slice = slicer->slice;
    Dim length = slice->shape.dims[slice->attr.axis];
    if (dim_is(old->shape.dims[axis], 1)) // the weight
        return slicer->map[old->id];
    if (!counts_tokens(slicer, old, axis))
        return graph_slice(into, slicer->map[old->id], axis, slice->attr.start, slice->attr.step, length);
    into->origin = old->origin;
    Node *operands[MAX_ELEMENTWISE_OPERANDS], shorter = *old;
    for (int i = 0; i < old->operand_count; i++)
        operands[i] = sliced(into, slicer, old->operands[i], old->op == OP_CONTRACT ? axis : operand_axis(old, axis));
    shorter.shape.dims[axis] = length;
    into->origin = old->origin;
    return graph_clone(into, &shorter, operands);
}

static bool can_move(const Slicer *slicer, const Node *node) {
    return node->op == OP_SLICE && !dim_has_rows(node->operands[0]->shape.dims[node->attr.axis]) &&
           !dim_is(node->operands[0]->shape.dims[node->attr.axis], 1) &&
           counts_tokens(slicer, node->operands[0], node->attr.axis);
}

static Node *move_slice(Graph *into, const Node *old, Node *const *operands, void *context) {
    Slicer *slicer = context;
    slicer->slice = old;
    return slicer->map[old->id] = can_move(slicer, old) ? sliced(into, slicer, old->operands[0], old->attr.axis)
                                                        : graph_clone(into, old, operands);
}

static Graph *move_slices(Graph *graph, const PassOptions *options) {
    Slicer slicer = {options, graph_count_uses(graph), .map = NEW_ARRAY(graph->arena, Node *, graph->nodes.count)};
    FOR_EACH (node, graph->nodes)
        if (can_move(&slicer, *node))
            return graph_rewrite(graph, move_slice, &slicer);
    return graph;
}

bool pass_slice_before_logits(Model *model, const PassOptions *options) {
    FOR_EACH (entry, model->entries.list)
        entry->graph = move_slices(entry->graph, options);
    return true;
}
