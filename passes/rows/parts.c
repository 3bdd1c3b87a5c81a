#include "passes/rows/parts.h"

#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"

// One run of blocks of a value, as [outer, batch, inner].
static Shape run_shape(const Node *node, int axis, Run run) {
    Dim before = shape_extent(&node->shape, axes_before(axis));
    Dim after = shape_extent(&node->shape, shape_axes_after(&node->shape, axis));
    return SHAPE(dim_mul(before, run.count), dim_batch(), dim_mul(after, run.inner));
}

static Dim run_length(Run run) {
    return dim_mul(dim_batch(), dim_mul(run.count, run.inner));
}

Shape part_rows_shape(const Node *node) {
    return SHAPE(dim_batch(), dim_div(shape_elements(&node->shape), dim_batch()));
}

Node *part_rows_first(Graph *graph, Node *x, Rows rows) {
    Blocks blocks = blocks_settle(graph->arena, rows.blocks);
    Node **pieces = NEW_ARRAY(graph->arena, Node *, blocks.count);
    Dim start = dim_of(0);
    for (int i = 0; i < blocks.count; i++) {
        Run run = blocks.items[i];
        Node *piece = graph_slice(graph, x, rows.axis, start, 1, run_length(run));
        piece = graph_move_axis(graph, graph_reshape(graph, piece, run_shape(x, rows.axis, run)), 1, 0);
        pieces[i] = graph_reshape(graph, piece, part_rows_shape(piece));
        start = dim_add(start, run_length(run));
    }
    return graph_concat(graph, pieces, blocks.count, 1);
}

Node *part_rows_back(Graph *graph, Node *x, const Node *old, Rows rows) {
    Blocks blocks = blocks_settle(graph->arena, rows.blocks);
    Node **pieces = NEW_ARRAY(graph->arena, Node *, blocks.count);
    Dim start = dim_of(0);
    for (int i = 0; i < blocks.count; i++) {
        Run run = blocks.items[i];
        Shape shape = run_shape(old, rows.axis, run);
        Dim outer = shape.dims[0], inner = shape.dims[2], width = dim_mul(outer, inner);
        Node *piece = graph_reshape(graph, graph_slice(graph, x, 1, start, 1, width), SHAPE(dim_batch(), outer, inner));
        pieces[i] = graph_reshape(graph, graph_move_axis(graph, piece, 0, 1),
                                  shape_with(old->shape, rows.axis, run_length(run)));
        start = dim_add(start, width);
    }
    return graph_concat(graph, pieces, blocks.count, rows.axis);
}

Node *part_size(Graph *graph, const Node *size) {
    Node *rows = graph_cast(graph, graph_control(graph, DLC_CONTROL_WHOLE_ROWS), size->type), *value = NULL;
    Dim rest = size->attr.size;
    for (; dim_has_rows(rest); rest = dim_div(rest, dim_batch()))
        value = value ? graph_binary(graph, OP_MUL, value, rows) : rows;
    Node *factor = graph_size(graph, size->type, rest);
    return value ? graph_binary(graph, OP_MUL, value, factor) : factor;
}

Node *part_iota(Graph *graph, const Node *iota, DlcControl start) {
    Node *first_row = graph_cast(graph, graph_control(graph, start), iota->type);
    Node *each = graph_size(graph, iota->type, dim_div(iota->shape.dims[0], dim_batch()));
    Node *offset = graph_binary(graph, OP_MUL, first_row, each);
    return graph_binary(graph, OP_ADD, graph_clone(graph, iota, NULL), offset);
}

// Whether the part begins the batch.
static Node *part_is_first(Graph *graph, DlcControl start) {
    return graph_binary_number(graph, OP_EQ, graph_control(graph, start), 0);
}

Node *part_share(Graph *graph, const Node *old, Node *const *operands, DlcControl start) {
    if (old->op != OP_SCATTER || rows_combiner(old) != OP_ADD)
        return graph_clone(graph, old, operands);
    Node *base = graph_select(graph, part_is_first(graph, start), operands[0], graph_constant_like(graph, old, 0));
    return graph_scatter(graph, base, operands[1], operands[2], old->attr.axis, false);
}

const bool *parts_defer_sums(const Graph *graph, Rows *rows) {
    bool *deferred = NEW_ARRAY(graph->arena, bool, graph->nodes.count);
    const int *uses = graph_count_uses(graph);
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        bool defers = node->op == OP_ADD || node->op == OP_RESHAPE || node->op == OP_PERMUTE;
        for (int i = 0; defers && i < node->operand_count; i++) {
            const Node *term = node->operands[i];
            defers = rows[term->id].kind == ROWS_REDUCED && rows_combiner(term) == OP_ADD && uses[term->id] == 1;
        }
        for (int i = 0; defers && i < node->operand_count; i++)
            deferred[node->operands[i]->id] = true;
        if (defers)
            rows[node->id].kind = ROWS_REDUCED;
    }
    return deferred;
}
