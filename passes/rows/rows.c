#include "passes/rows/rows.h"

#include "common/macros.h"
#include "ir/scan.h"
#include "passes/rows/scans.h"

static const Rows mixed = {.kind = ROWS_MIXED};

// The axis with `batch` in its size, in a shape that has it once.
static int batch_axis(const Shape *shape) {
    int axis = 0;
    while (!dim_has_rows(shape->dims[axis]))
        axis++;
    return axis;
}

static Dim length_in_batches(const Node *node) {
    return dim_div(node->shape.dims[batch_axis(&node->shape)], dim_batch());
}

static Rows apart(const Node *node, Blocks blocks) {
    return blocks.count ? (Rows){ROWS_APART, batch_axis(&node->shape), blocks} : mixed;
}

static Surroundings surroundings_of(const Shape *shape) {
    int axis = batch_axis(shape);
    return (Surroundings){shape_extent(shape, axes_before(axis)), shape_extent(shape, shape_axes_after(shape, axis))};
}

static Rows reshaped(Arena *arena, const Node *node, Blocks blocks) {
    return apart(
        node, blocks_reshape(arena, blocks, surroundings_of(&node->operands[0]->shape), surroundings_of(&node->shape)));
}

// A SLICE, a PAD or a CONCAT along the batch axis keeps the rows apart if it cuts only between blocks.
static Rows cut_along_rows(Arena *arena, const Node *node, const Rows *known) {
    Blocks blocks = {0};
    for (int i = 0; i < node->operand_count; i++) {
        if (!dim_has_rows(node->operands[i]->shape.dims[node->attr.axis]))
            return mixed;
        blocks = blocks_concat(arena, blocks, known[node->operands[i]->id].blocks);
    }
    if (node->op == OP_CONCAT)
        return apart(node, blocks);
    if (node->attr.step > 1 || !dim_divides(dim_batch(), node->attr.start))
        return mixed;
    Dim start = dim_div(node->attr.start, dim_batch()), length = length_in_batches(node);
    if (node->op == OP_SLICE)
        return apart(node, blocks_slice(arena, blocks, start, length));
    Blocks before = blocks_uniform(arena, start);
    Blocks after = blocks_uniform(arena, dim_sub(dim_sub(length, start), length_in_batches(node->operands[0])));
    return apart(node, blocks_concat(arena, blocks_concat(arena, before, blocks), after));
}

static bool can_combine_shards(Op op, bool works_along_rows) {
    if (op == OP_ATTENTION_GRADIENT) // of what several rows share. Rows that are keys meet in one softmax.
        return !works_along_rows;
    return op == OP_SUM || op == OP_MAX || op == OP_MIN || op == OP_CONTRACT || op == OP_SCATTER || op == OP_ROW_SUMS ||
           op == OP_CONV_WEIGHT;
}

Rows rows_of(Arena *arena, const Node *node, const Rows *known) {
    if (node_is_scan(node))
        return rows_of_scan(arena, node, known);
    bool reads_rows = false, works_along_rows = false;
    Blocks shared = {0}; // what fits all the operands, if anything does
    for (int i = 0; i < node->operand_count; i++) {
        if (!shape_batch_power(&node->operands[i]->shape))
            continue;
        Rows rows = known[node->operands[i]->id];
        if (rows.kind != ROWS_APART)
            return mixed;
        shared = reads_rows ? blocks_unify(arena, shared, rows.blocks) : rows.blocks;
        reads_rows = true;
        works_along_rows |= HAS_BIT(node_reach(node, i), rows.axis);
    }
    if (shape_batch_power(&node->shape) > 1)
        return mixed;
    if (!shape_batch_power(&node->shape) && !reads_rows)
        return (Rows){.kind = ROWS_NONE};
    if (!shape_batch_power(&node->shape))
        return shared.count && can_combine_shards(node->op, works_along_rows) ? (Rows){.kind = ROWS_REDUCED} : mixed;
    if (node->op == OP_CONSTANT || (node->op == OP_BROADCAST && !reads_rows))
        return rows_uniform(arena, node);
    if (!reads_rows)
        return node->operand_count ? mixed : rows_of_whole(arena, node);
    if (node->op == OP_RESHAPE)
        return reshaped(arena, node, shared);
    if (!works_along_rows)
        return apart(node, shared);
    bool cuts = node->op == OP_SLICE || node->op == OP_PAD || node->op == OP_CONCAT;
    return cuts ? cut_along_rows(arena, node, known) : mixed;
}

Rows rows_of_whole(Arena *arena, const Node *node) {
    Rows rows = rows_uniform(arena, node);
    rows.blocks = blocks_settle(arena, rows.blocks);
    return rows;
}

Rows rows_uniform(Arena *arena, const Node *node) {
    if (shape_batch_power(&node->shape) != 1)
        return shape_batch_power(&node->shape) ? mixed : (Rows){.kind = ROWS_NONE};
    return apart(node, blocks_uniform(arena, length_in_batches(node)));
}

Op rows_combiner(const Node *reduced) {
    if (op_class(reduced->op) == CLASS_REDUCTION)
        return op_combiner(reduced->op);
    return reduced->op == OP_SCATTER && reduced->attr.takes_maximum ? OP_MAXIMUM : OP_ADD;
}
