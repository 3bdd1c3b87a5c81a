#include "passes/generation/positions.h"

#include "common/macros.h"
#include "ir/attention.h"
#include "ir/scan.h"

// Whether the size varies with the length of the tokens.
static bool follows_length(const Model *model, Dim size) {
    Dim length = model->inputs.items[model->generation.tokens].shape.dims[1];
    return (dim_declared_sizes(size) & dim_declared_sizes(length)) != 0;
}

bool is_length_of_tokens(const Model *model, const Node *node) {
    const DlcReader *reader =
        node->op == OP_INPUT && model->readers.count ? &model->readers.items[node->attr.index] : NULL;
    return reader && reader->kind == DLC_READER_LENGTHS && reader->measured_input == model->generation.tokens;
}

int reshape_positions(const Shape *from, const Shape *to, int axis, PositionAxis *positions) {
    Dim before = dim_mul(shape_extent(from, axes_before(axis)), positions->outer);
    Dim through = dim_mul(before, positions->count);
    for (int candidate = 0; candidate < to->rank; candidate++) {
        Dim earlier_axes = shape_extent(to, axes_before(candidate)),
            with_it = dim_mul(earlier_axes, to->dims[candidate]);
        if (dim_divides(earlier_axes, before) && dim_divides(through, with_it)) {
            *positions = (PositionAxis){dim_div(before, earlier_axes), positions->count, dim_div(with_it, through)};
            return candidate;
        }
    }
    return -1;
}

// The node's axis that goes along this one of the operand, or -1 if it has none.
static int axis_in_result(const Node *node, int operand, int axis, PositionAxis *positions) {
    const Shape *from = &node->operands[operand]->shape;
    switch (node->op) {
    case OP_RESHAPE: return reshape_positions(from, &node->shape, axis, positions);
    case OP_PERMUTE:
        for (int moved = 0; moved < node->shape.rank; moved++)
            if (node->attr.order[moved] == axis)
                return moved;
        return -1;
    case OP_LOOKUP: // the ids' axes take the place of the table's first
        if (operand == 1)
            return axis;
        return axis == 0 ? -1 : (int)node->operands[1]->shape.rank + axis - 1;
    case OP_GATHER: return operand == 0 && axis == node->attr.axis ? -1 : axis;
    case OP_CONV: return operand == 0 && axis != 1 ? axis : -1;
    case OP_ATTENTION:
    case OP_ATTENTION_LSE: return HAS_BIT(node_reach(node, operand), axis) ? -1 : axis;
    case OP_SCAN_LAST: return -1;
    case OP_SCAN_STACK: return node->attr.body->parameters.items[operand].role == SCAN_STEPPED && axis == 0 ? 0 : -1;
    default: return axis < node->shape.rank ? axis : -1;
    }
}

static void inherit(PositionFacts *own, const Node *node, int operand, const PositionFacts *given) {
    own->changes |= given->changes;
    own->has_memory |= given->has_memory;
    for (int axis = 0; axis < node->operands[operand]->shape.rank; axis++) {
        PositionAxis positions = given->along[axis];
        int to = counts_positions(&positions) ? axis_in_result(node, operand, axis, &positions) : -1;
        if (to < 0 || dim_is(node->shape.dims[to], 1))
            continue;
        Dim size = dim_mul(dim_mul(positions.outer, positions.count), positions.inner);
        if (!dim_equal(size, node->shape.dims[to])) // it was sliced or padded
            positions = (PositionAxis){dim_of(1), node->shape.dims[to], dim_of(1)};
        own->along[to] = positions;
    }
}

PositionFacts *find_positions(Arena *arena, const Model *model, const Graph *graph) {
    PositionFacts *facts = NEW_ARRAY(arena, PositionFacts, graph->nodes.count);
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        PositionFacts *own = &facts[node->id];
        bool is_tokens = node->op == OP_INPUT && node->attr.index == model->generation.tokens;
        own->changes = follows_length(model, node->attr.size) || follows_length(model, node->attr.start) ||
                       is_length_of_tokens(model, node);
        own->has_memory = is_tokens;
        for (int axis = 0; axis < node->shape.rank; axis++) {
            if (follows_length(model, node->shape.dims[axis]) || (is_tokens && axis == 1)) {
                own->along[axis] = (PositionAxis){dim_of(1), node->shape.dims[axis], dim_of(1)};
                own->changes = true;
            }
        }
        for (int i = 0; i < node->operand_count; i++)
            inherit(own, node, i, &facts[node->operands[i]->id]);
        own->has_memory |= own->changes && (node->op == OP_CUMSUM || node_is_scan(node));
    }
    return facts;
}
