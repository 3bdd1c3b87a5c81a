// Lays the loop out as passes/decompose/scans.c does. In it every value is a matrix with a row for each token of the
// block.
#include "common/macros.h"
#include "ir/build.h"
#include "ir/repeat.h"
#include "ir/rewrite.h"
#include "passes/logits/passes.h"
#include "passes/logits/region.h"

enum {
    BLOCK_LOGITS = 1 << 23, // 32 MiB, which the last cache may hold
    FEWEST_TOKENS = 256,    // each block goes through the weight twice and its gradient once, and must repay that
    MOST_TOKENS = 1024,
    FORCED_TOKENS = 5,
};

typedef struct {
    Graph *into;
    const Member *members; // by old id, as are the next four
    Node **map;
    Node **blocks; // the current block of a value in the loop, or of one before it that has logits' shape
    int *block_axes;
    Node **tapes;
    Projection projection;
    bool classes_first; // in the weight's memory
    Repeat *repeat;
    Dim start, length; // of the current block
    VEC(Node *) records;
    int *serial;
} Blocker;

// ---- Matrices ----

// With that axis as the columns, and all others as the rows.
static Node *as_matrix(Graph *graph, Node *x, int axis) {
    Dim columns = axis == NO_AXIS ? dim_of(1) : x->shape.dims[axis];
    x = axis == NO_AXIS ? x : graph_move_axis(graph, x, axis, (int)x->shape.rank - 1);
    return graph_reshape(graph, x, SHAPE(dim_div(shape_elements(&x->shape), columns), columns));
}

static Node *from_matrix(Graph *graph, Node *matrix, Shape shape, int axis) {
    if (axis == NO_AXIS)
        return graph_reshape(graph, matrix, shape);
    int last = (int)shape.rank - 1;
    Node *x = graph_reshape(graph, matrix, shape_insert(shape_remove(shape, BIT(axis)), last, shape.dims[axis]));
    return graph_move_axis(graph, x, last, axis);
}

static Node *transposed(Graph *graph, Node *matrix) {
    return graph_move_axis(graph, matrix, 0, 1);
}

static Node *product(Graph *graph, Node *a, Node *b, Type type) {
    Dim rows = a->shape.dims[0], depth = a->shape.dims[1], columns = b->shape.dims[1];
    Node sums = *graph_contract(graph, graph_reshape(graph, a, SHAPE(rows, depth, dim_of(1))),
                                graph_reshape(graph, b, SHAPE(dim_of(1), depth, columns)), BIT(1));
    sums.type = sums.op == OP_CONTRACT ? type : sums.type;
    return graph_reshape(graph, graph_cast(graph, graph_add(graph, &sums), type), SHAPE(rows, columns));
}

// ---- Entering the loop ----

static Node *read_rows(const Blocker *blocker, Node *matrix, Dim start, Dim length) {
    return graph_step(blocker->into, matrix, start, length, blocker->repeat);
}

static Node *read_block(const Blocker *blocker, Node *x, int axis) {
    return read_rows(blocker, as_matrix(blocker->into, x, axis), blocker->start, blocker->length);
}

static Shape block_shape(const Blocker *blocker, const Node *old, int axis) {
    return SHAPE(blocker->length, axis == NO_AXIS ? dim_of(1) : old->shape.dims[axis]);
}

static Node *block_of(Blocker *blocker, const Node *old, int axis);

static Node *elementwise_block(Blocker *blocker, const Node *old, int axis) {
    Node *operands[MAX_ELEMENTWISE_OPERANDS], node = *old;
    for (int i = 0; i < old->operand_count; i++)
        operands[i] = block_of(blocker, old->operands[i], axis);
    node.shape = block_shape(blocker, old, axis);
    return graph_clone(blocker->into, &node, operands);
}

// What has the logits' size, such as the labels' one-hot rows, is computed in the loop from what it is made of.
static Node *enter(Blocker *blocker, const Node *old, int axis) {
    Graph *into = blocker->into;
    Shape shape = block_shape(blocker, old, axis);
    if (old->op == OP_CONSTANT)
        return graph_constant(into, old->type, shape, old->attr.number);
    if (axis != NO_AXIS && op_class(old->op) == CLASS_ELEMENTWISE && old->op != OP_COPY)
        return elementwise_block(blocker, old, axis);
    if (axis == NO_AXIS || old->op != OP_BROADCAST)
        return read_block(blocker, blocker->map[old->id], axis);
    Node *x = blocker->map[old->operands[0]->id];
    if (shape_long_axes(&x->shape) == BIT(axis))
        x = read_rows(blocker, as_matrix(into, x, axis), dim_of(0), dim_of(1));
    else
        x = read_block(blocker, graph_broadcast(into, x, shape_with(old->shape, axis, x->shape.dims[axis])), axis);
    return graph_broadcast(into, x, shape);
}

static Node *block_of(Blocker *blocker, const Node *old, int axis) {
    bool is_known = blocker->blocks[old->id] && blocker->block_axes[old->id] == axis;
    if (!is_known && blocker->members[old->id].role == ROLE_BEFORE) {
        blocker->blocks[old->id] = enter(blocker, old, axis);
        blocker->block_axes[old->id] = axis;
    }
    return blocker->blocks[old->id];
}

// ---- In the loop ----

static Node *project(const Blocker *blocker, const Node *root) {
    const Projection *projection = &blocker->projection;
    Node *x = read_block(blocker, blocker->map[root->operands[1 - projection->weight]->id], projection->depth_axis);
    Node *weight = blocker->map[root->operands[projection->weight]->id];
    return product(blocker->into, x, as_matrix(blocker->into, weight, projection->class_axis), root->type);
}

static int logits_side(const Blocker *blocker, const Node *contraction) {
    return blocker->members[contraction->operands[1]->id].role == ROLE_LOGITS;
}

// A total lies as the weight does, which it will update.
static Node *multiply_logits(const Blocker *blocker, const Node *old) {
    Graph *into = blocker->into;
    int side = logits_side(blocker, old), own = own_axis(old, 1 - side);
    Node *logits = blocker->blocks[old->operands[side]->id], *other = blocker->map[old->operands[1 - side]->id];
    if (blocker->members[old->id].role == ROLE_ROWS)
        return product(into, logits, as_matrix(into, other, own), old->type);
    other = read_block(blocker, other, own);
    return blocker->classes_first ? product(into, transposed(into, logits), other, TYPE_F32)
                                  : product(into, transposed(into, other), logits, TYPE_F32);
}

static Node *compute_block(Blocker *blocker, const Node *old) {
    Member member = blocker->members[old->id];
    if (old->op == OP_CONTRACT)
        return member.role == ROLE_LOGITS ? project(blocker, old) : multiply_logits(blocker, old);
    if (op_class(old->op) == CLASS_ELEMENTWISE)
        return elementwise_block(blocker, old, member.axis);
    Node *x = blocker->blocks[old->operands[0]->id];
    if (op_class(old->op) == CLASS_REDUCTION)
        return graph_reduce(blocker->into, old->op, x, BIT(member.role == ROLE_TOTAL ? 0 : 1));
    return graph_broadcast(blocker->into, x, block_shape(blocker, old, member.axis));
}

// ---- Leaving the loop ----

// A total is added to where it lies. Any other tape begins with a row of zeros, which the first block overwrites.
static void record(Blocker *blocker, const Node *old) {
    Graph *into = blocker->into;
    Node *x = blocker->blocks[old->id];
    bool is_total = blocker->members[old->id].role == ROLE_TOTAL;
    Shape shape = is_total ? x->shape : shape_with(x->shape, 0, blocker->projection.tokens);
    Node *zeros = graph_constant(into, x->type, is_total ? shape : shape_with(shape, 0, dim_of(1)), 0);
    Node *tape = graph_tape(into, zeros, dim_of(0), shape, ++*blocker->serial, NULL);
    if (is_total)
        x = graph_binary(into, OP_ADD, read_rows(blocker, tape, dim_of(0), shape.dims[0]), x);
    Dim start = is_total ? dim_of(0) : blocker->start;
    vec_push(into->arena, &blocker->records, graph_record(into, tape, x, start, blocker->repeat));
    blocker->tapes[old->id] = tape;
}

static Node *read_tape(const Blocker *blocker, const Node *old, Node *end) {
    Graph *into = blocker->into;
    Node *matrix = graph_rewind(into, blocker->tapes[old->id], end);
    Member member = blocker->members[old->id];
    if (member.role == ROLE_TOTAL && old->op == OP_CONTRACT && blocker->classes_first)
        member.axis = own_axis(old, 1 - logits_side(blocker, old));
    return graph_cast(into, from_matrix(into, matrix, old->shape, member.axis), old->type);
}

// ---- The pass ----

static bool is_in_loop(Member member) {
    return member.role != ROLE_BEFORE && member.role != ROLE_AFTER;
}

static const bool *find_needed_after(const Graph *graph, const Member *members) {
    bool *needed = NEW_ARRAY(graph->arena, bool, graph->nodes.count);
    FOR_EACH (node, graph->nodes)
        for (int i = 0; i < (*node)->operand_count && members[(*node)->id].role == ROLE_AFTER; i++)
            needed[(*node)->operands[i]->id] = true;
    FOR_EACH (result, graph->results)
        needed[result->node->id] = true;
    return needed;
}

// The loop counts as one part of the step, so that a row's loss and its gradient can share a kernel.
static void emit_loop(Blocker *blocker, const Graph *graph, const Node *root) {
    Graph *into = blocker->into;
    const bool *needed_after = find_needed_after(graph, blocker->members);
    FOR_EACH (item, graph->nodes) {
        const Node *old = *item;
        if (!is_in_loop(blocker->members[old->id]))
            continue;
        into->origin = old->origin;
        into->origin.part = root->origin.part;
        blocker->blocks[old->id] = compute_block(blocker, old);
        if (needed_after[old->id])
            record(blocker, old);
    }
    Node *end = graph_end_repeat(into, blocker->records.items, blocker->records.count, blocker->repeat);
    FOR_EACH (old, graph->nodes)
        if (blocker->tapes[(*old)->id]) {
            into->origin = (*old)->origin;
            blocker->map[(*old)->id] = read_tape(blocker, *old, end);
        }
}

static Graph *rebuild(Blocker *blocker, const Graph *graph, const Node *root) {
    int last = graph->nodes.count - 1;
    while (!is_in_loop(blocker->members[last]))
        last--;
    for (int id = 0; id < last; id++)
        if (blocker->members[id].role == ROLE_BEFORE)
            blocker->map[id] = graph_carry(blocker->into, graph->nodes.items[id], blocker->map, NULL, NULL);
    emit_loop(blocker, graph, root);
    for (int id = 0; id < graph->nodes.count; id++)
        if (!blocker->map[id] && !is_in_loop(blocker->members[id]))
            blocker->map[id] = graph_carry(blocker->into, graph->nodes.items[id], blocker->map, NULL, NULL);
    return graph_carry_results(blocker->into, graph, blocker->map);
}

static bool has_classes_first(const Node *root, const Projection *projection) {
    const Node *weight = view_base(root->operands[projection->weight]);
    while (weight->op == OP_CAST)
        weight = view_base(weight->operands[0]);
    AxisSet axes = shape_long_axes(&weight->shape);
    return axes && dim_is(weight->shape.dims[axes_first(axes)], projection->classes);
}

static int64_t tokens_in_block(const Projection *projection, const PassOptions *options) {
    int64_t fitting = BLOCK_LOGITS / projection->classes / FEWEST_TOKENS * FEWEST_TOKENS;
    return options->force_fast_paths ? FORCED_TOKENS : MIN(MAX(fitting, FEWEST_TOKENS), MOST_TOKENS);
}

// NULL if the node is no projection, or if its logits stay whole.
static Graph *block_projection(const Compilation *compilation, const Graph *graph, const Node *root, int *serial) {
    Blocker blocker = {.serial = serial};
    if (!is_projection_to_classes(root, &compilation->options, &blocker.projection))
        return NULL;
    const Model *model = compilation->model;
    int64_t most = tokens_in_block(&blocker.projection, &compilation->options);
    if (dim_at(blocker.projection.tokens, model->batch_size) <= most)
        return NULL;
    blocker.members = find_region(graph, root, &blocker.projection);
    if (!blocker.members)
        return NULL;
    Arena *arena = graph->arena;
    blocker.into = graph_successor(graph);
    blocker.map = NEW_ARRAY(arena, Node *, graph->nodes.count);
    blocker.blocks = NEW_ARRAY(arena, Node *, graph->nodes.count);
    blocker.block_axes = NEW_ARRAY(arena, int, graph->nodes.count);
    blocker.tapes = NEW_ARRAY(arena, Node *, graph->nodes.count);
    blocker.classes_first = has_classes_first(root, &blocker.projection);

    SizeBlocks blocks = size_blocks(model->sizes, blocker.projection.tokens, most, model->batch_size);
    blocker.repeat = NEW(arena, Repeat);
    *blocker.repeat = (Repeat){.counter = size_counter(model->sizes, 0), .steps = blocks.count, .takes_blocks = true};
    blocker.start = dim_times(blocker.repeat->counter, most);
    blocker.length = blocks.length;
    return rebuild(&blocker, graph, root);
}

Graph *pass_block_logits(const Compilation *compilation, const Graph *graph) {
    int serial = 0; // of the tapes
    FOR_EACH (node, graph->nodes)
        serial = MAX(serial, (*node)->attr.serial);
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        bool is_wanted = target_of(compilation->target, node)->blocks_logits;
        const Graph *blocked = is_wanted ? block_projection(compilation, graph, node, &serial) : NULL;
        if (blocked) {
            graph = blocked;
            id = -1;
        }
    }
    return (Graph *)graph;
}
