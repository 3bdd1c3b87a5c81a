#include "passes/logits/region.h"

#include "common/macros.h"

enum {
    FEWEST_CLASSES = 2048, // with fewer, the logits are no larger than a layer's other activations
    CLASSES_PER_DEPTH = 2,
};

static int only_axis(AxisSet axes) {
    return axes_count(axes) == 1 ? axes_first(axes) : NO_AXIS;
}

static AxisSet long_axes(const Node *node) {
    return shape_long_axes(&node->shape);
}

int own_axis(const Node *contraction, int operand) {
    return only_axis(long_axes(contraction->operands[operand]) & ~long_axes(contraction->operands[1 - operand]));
}

bool is_projection_to_classes(const Node *node, const PassOptions *options, Projection *projection) {
    if (node->op != OP_CONTRACT || node->operand_count != 2 || node->repeat || node->attr.method)
        return false;
    int depth_axis = only_axis(long_axes(node->operands[0]) & long_axes(node->operands[1]));
    for (int weight = 1; weight >= 0 && depth_axis != NO_AXIS && HAS_BIT(node->attr.axes, depth_axis); weight--) {
        int axis = own_axis(node, weight);
        Dim depth = node->operands[0]->shape.dims[depth_axis];
        if (axis == NO_AXIS || !dim_is_static(node->shape.dims[axis]) || !dim_is_static(depth))
            continue;
        *projection = (Projection){weight, axis, depth_axis, shape_extent(&node->shape, long_axes(node) & ~BIT(axis)),
                                   dim_constant(node->shape.dims[axis])};
        return options->force_fast_paths ||
               projection->classes >= MAX(FEWEST_CLASSES, CLASSES_PER_DEPTH * dim_constant(depth));
    }
    return false;
}

static const Member OUTSIDE = {ROLE_AFTER, NO_AXIS};

static Member through_permute(const Node *node, Member source) {
    int previous = -1, axis = NO_AXIS;
    FOR_BITS (i, long_axes(node)) {
        int from = (int)node->attr.order[i];
        if (from == source.axis)
            axis = i;
        else if (from < previous)
            return OUTSIDE;
        else
            previous = from;
    }
    return (Member){source.role, axis};
}

static Member through_view(const Node *node, Member source, const Projection *projection) {
    const Node *x = node->operands[0];
    if (node->op == OP_PERMUTE)
        return through_permute(node, source);
    if (node->op == OP_RESHAPE && source.role == ROLE_PER_TOKEN)
        return source;
    int axis = NO_AXIS;
    if (node->op == OP_RESHAPE)
        axis = shape_axis_after_reshape(&x->shape, source.axis, &node->shape);
    if (node->op == OP_BROADCAST && source.role == ROLE_PER_TOKEN)
        axis = only_axis(long_axes(node) & ~long_axes(x));
    return axis != NO_AXIS && dim_is(node->shape.dims[axis], projection->classes) ? (Member){ROLE_LOGITS, axis}
                                                                                  : OUTSIDE;
}

// Of a reduction or a contraction of logits, which has `own` as a new axis.
static Member summed(const Node *node, const Node *logits, int class_axis, int own) {
    AxisSet axes = node->attr.axes & long_axes(logits);
    if (axes == BIT(class_axis))
        return (Member){own == NO_AXIS ? ROLE_PER_TOKEN : ROLE_ROWS, own};
    bool adds = (node->op == OP_SUM || node->op == OP_CONTRACT) && type_is_float(node->type);
    return adds && axes == (long_axes(logits) & ~BIT(class_axis)) ? (Member){ROLE_TOTAL, class_axis} : OUTSIDE;
}

static Member through_contraction(const Node *node, const Member *members) {
    int side = members[node->operands[1]->id].role == ROLE_LOGITS, own = own_axis(node, 1 - side);
    const Node *logits = node->operands[side], *other = node->operands[1 - side];
    if (members[logits->id].role != ROLE_LOGITS || members[other->id].role != ROLE_BEFORE || own == NO_AXIS ||
        node->attr.method || (long_axes(other) & ~BIT(own)) != (node->attr.axes & long_axes(logits)))
        return OUTSIDE;
    return summed(node, logits, members[logits->id].axis, own);
}

// For a node that reads something in the loop, of which `source` is one, and nothing that comes after it.
static Member member_of(const Node *node, Member source, const Member *members, const Projection *projection) {
    if (node->op == OP_CONTRACT)
        return through_contraction(node, members);
    if (op_class(node->op) == CLASS_VIEW)
        return through_view(node, source, projection);
    if (op_class(node->op) == CLASS_REDUCTION && source.role == ROLE_LOGITS)
        return summed(node, node->operands[0], source.axis, NO_AXIS);
    if (op_class(node->op) != CLASS_ELEMENTWISE || node->op == OP_COPY)
        return OUTSIDE;
    for (int i = 0; i < node->operand_count; i++) {
        Member other = members[node->operands[i]->id];
        if (other.role != ROLE_BEFORE && other.axis != source.axis)
            return OUTSIDE;
    }
    return source;
}

static bool runs_beside(const Node *node, const Node *root) {
    return !node->repeat && origins_run_together(node->origin, root->origin);
}

const Member *find_region(const Graph *graph, const Node *root, const Projection *projection) {
    Member *members = NEW_ARRAY(graph->arena, Member, graph->nodes.count);
    members[root->id] = (Member){ROLE_LOGITS, projection->class_axis};
    bool has_softmax = false;
    for (int id = root->id + 1; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        Member source = {ROLE_BEFORE, NO_AXIS};
        bool reads_logits = false, is_late = !runs_beside(node, root);
        for (int i = 0; i < node->operand_count; i++) {
            Member operand = members[node->operands[i]->id];
            source = operand.role == ROLE_BEFORE ? source : operand;
            reads_logits |= operand.role == ROLE_LOGITS;
            is_late |= operand.role > ROLE_PER_TOKEN;
        }
        if (source.role == ROLE_BEFORE)
            continue;
        members[id] = is_late ? OUTSIDE : member_of(node, source, members, projection);
        if (reads_logits && members[id].role == ROLE_AFTER)
            return NULL;
        has_softmax |= reads_logits && node->op == OP_MAX;
    }
    FOR_EACH (result, graph->results)
        if (members[result->node->id].role == ROLE_LOGITS)
            return NULL;
    return has_softmax ? members : NULL;
}
