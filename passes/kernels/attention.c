#include "passes/kernels/attention.h"

#include "common/macros.h"
#include "ir/tiled_attention.h"

#include <string.h>

enum { FURTHEST_PARTNER = 64 }; // in groups

// ---- Strides ----

typedef Position Path(KernelBuilder *builder, const Node *view, Position position);

// From a view's element to the element of its base.
static Position position_in_base(KernelBuilder *builder, const Node *view, Position position) {
    for (; op_class(view->op) == CLASS_VIEW; view = view->operands[0])
        position = view_source(builder, view, position);
    return position;
}

// The other way, through views that are PERMUTE or RESHAPE.
static Position position_in_view(KernelBuilder *builder, const Node *view, Position position) {
    if (op_class(view->op) != CLASS_VIEW)
        return position;
    position = position_in_view(builder, view->operands[0], position);
    Node inverse = {.op = view->op, .operands = (Node **)&view, .shape = view->operands[0]->shape};
    for (int axis = 0; axis < view->shape.rank && view->op == OP_PERMUTE; axis++)
        inverse.attr.order[view->attr.order[axis]] = (int8_t)axis;
    return view_source(builder, &inverse, position);
}

// Whether a step along either of the last two axes of `shape` always goes equally far at the path's end.
static bool keeps_strides(const Shape *shape, Path *path, const Node *view) {
    Arena *arena = arena_create();
    KernelBuilder builder = kernel_begin(arena, KERNEL_ATTENTION);
    LoopNest nest = nest_over(shape);
    Position end = path(&builder, view, nest_enter(&nest, &builder));
    kernel_finish(&builder);
    bool keeps = true;
    Dim stride;
    for (int loop = 0; loop < nest.loop_count; loop++)
        for (int axis = 0; axis < MAX_RANK && nest.axis_of[loop] >= shape->rank - 2; axis++)
            keeps &= index_stride(&end.along[axis]->index, loop, &stride);
    arena_destroy(arena);
    return keeps;
}

bool is_strided_matrix(const Node *node) {
    const Node *base = view_base(node);
    return (base->operand_count || leaf_in_memory(base)) && keeps_strides(&node->shape, position_in_base, node);
}

// ---- Layouts ----

static const Node *differentiated_matrix(const Node *node) {
    return node->op == OP_ATTENTION_GRADIENT && node->attr.index != ATTENTION_MASK ? node->operands[node->attr.index]
                                                                                   : NULL;
}

const Node *attention_layout_model(const Node *node) {
    if (node->op != OP_CONCAT)
        return node->op == OP_ATTENTION ? node->operands[ATTENTION_QUERY] : differentiated_matrix(node);
    const Node *part = node->operands[0];
    const Node *x = part->op == OP_COPY ? differentiated_matrix(view_base(part->operands[0])) : NULL;
    while (x && !shape_equal(&x->shape, &node->shape))
        x = op_class(x->op) == CLASS_VIEW ? x->operands[0] : NULL;
    return x;
}

// ---- Groups ----

// The result of attention that the node may take the place of, or NULL.
static const Node *copied_result(const Plan *plan, const Node *node) {
    if (node->op != OP_COPY || assigns_state(plan, node))
        return NULL;
    const Node *x = node->operands[0];
    while (x->op == OP_PERMUTE || x->op == OP_RESHAPE)
        x = x->operands[0];
    bool is_only_copied = op_is_attention(x->op) && plan_of(plan, x)->readers == 1;
    return is_only_copied && keeps_strides(&x->shape, position_in_view, node->operands[0]) ? x : NULL;
}

static bool can_share_launch(const Node *node, const Node *member) {
    if (member->op == OP_ATTENTION_DELTA)
        return tiled_pass_of(node) == TILED_BY_QUERIES && node->operands[ATTENTION_DELTA] == member &&
               node->operands[ATTENTION_DY] == member->operands[0];
    size_t operand_bytes = sizeof(Node *) * (size_t)MIN(node->operand_count, member->operand_count);
    return tiled_pass_of(node) == tiled_pass_of(member) && tiled_part_of(node) != tiled_part_of(member) &&
           memcmp((const void *)node->operands, (const void *)member->operands, operand_bytes) == 0 &&
           node->attr.number == member->attr.number && node->attr.masked == member->attr.masked &&
           memcmp(&node->attr.attention, &member->attr.attention, sizeof(AttentionRules)) == 0;
}

static bool can_join(const Node *node, const Group *group) {
    bool can = op_is_attention(group->members.items[0]->op);
    FOR_EACH (member, group->members)
        can = can && ((*member)->op == OP_COPY || can_share_launch(node, *member));
    return can;
}

Group *attention_group_for(const Plan *plan, const Node *node) {
    const Node *result = copied_result(plan, node);
    if (result)
        return plan_of(plan, result)->group;
    if (node->op != OP_ATTENTION && node->op != OP_ATTENTION_GRADIENT)
        return NULL;
    for (int i = plan->groups.count - 1; i >= MAX(0, plan->groups.count - FURTHEST_PARTNER); i--)
        if (can_join(node, plan->groups.items[i]))
            return plan->groups.items[i];
    return NULL;
}

// ---- Lowering ----

typedef struct {
    Lowering *lowering;
    TiledAttention *attention;
    Position head;
    int rank;
} Tiler;

static Position position_of(const Tiler *tiler, TiledPart part, const Node *node) {
    KernelBuilder *builder = &tiler->lowering->builder;
    Position position = tiler->head;
    position.along[tiler->rank - 2] = index_of_loop(builder, tiled_loop(builder->kernel, tiled_parts[part].rows));
    position.along[tiler->rank - 1] = index_of_loop(builder, tiled_loop(builder->kernel, tiled_parts[part].columns));
    return position_within(builder, position, &node->shape);
}

static void read_part(const Tiler *tiler, TiledPart part, const Node *node) {
    Instr *value = lower_value(tiler->lowering, node, position_of(tiler, part, node), NULL);
    if ((int)part == ATTENTION_MASK && type_is_narrow(value->type))
        value = kernel_scalar(&tiler->lowering->builder, OP_CAST, TYPE_F32, value, NULL, NULL);
    tiler->attention->parts[part] = value;
}

// `member` is a result, or the COPY that takes its place.
static void write_member(const Tiler *tiler, const Node *member) {
    const Node *shown = member->op == OP_COPY ? member->operands[0] : member, *result = view_base(shown);
    TiledPart part = tiled_part_of(result);
    Position position = position_in_view(&tiler->lowering->builder, shown, position_of(tiler, part, result));
    tiler->attention->parts[part] = lower_destination(tiler->lowering, member, position);
}

static Dim last_extent(const Node *node) {
    return node->shape.dims[node->shape.rank - 1];
}

// Gives the position along the heads.
static Position make_loops(KernelBuilder *builder, const Node *node) {
    Node *const *in = node->operands;
    bool is_delta = node->op == OP_ATTENTION_DELTA;
    Shape scores = is_delta ? node->shape : attention_scores_shape(in[ATTENTION_QUERY], in[ATTENTION_KEY]);
    int queries = (int)scores.rank - 2;
    Shape heads = shape_reduced(scores, BIT(queries) | BIT(queries + 1));
    LoopNest nest = nest_over(&heads);
    Position head = nest_enter(&nest, builder);

    Kernel *kernel = builder->kernel;
    for (int loop = 0; loop < nest.loop_count; loop++)
        kernel->parallel |= HAS_BIT(shape_long_axes(&node->shape), nest.axis_of[loop]) ? BIT(loop) : 0;
    Dim extents[TILED_AXIS_COUNT] = {
        [TILED_QUERIES] = scores.dims[queries],
        [TILED_KEYS] = scores.dims[queries + 1],
        [TILED_DEPTH] = is_delta ? dim_of(1) : last_extent(in[ATTENTION_QUERY]),
        [TILED_WIDTH] = last_extent(in[is_delta ? 0 : ATTENTION_VALUE]),
        [TILED_TERMS] = dim_of(LSE_TERMS),
    };
    for (int axis = 0; axis < TILED_AXIS_COUNT; axis++)
        kernel->extents[kernel->loop_count++] = extents[axis];
    return head;
}

void lower_attention(Lowering *lowering) {
    Arena *arena = lowering->builder.arena;
    const Node *first = lowering->group->members.items[0], *last = first;
    FOR_EACH (member, lowering->group->members)
        last = (*member)->op == OP_COPY ? last : *member;
    lowering->builder = kernel_begin(arena, KERNEL_ATTENTION);
    TiledAttention *attention = NEW(arena, TiledAttention);
    *attention = (TiledAttention){.pass = tiled_pass_of(last), .node = last};
    lowering->builder.kernel->attention = attention;
    Tiler tiler = {lowering, attention, make_loops(&lowering->builder, last), (int)last->shape.rank};

    FOR_EACH (member, lowering->group->members)
        vec_push(arena, &lowering->computed, *member);
    int operand_count = attention->pass == TILED_FORWARD ? ATTENTION_INPUT_COUNT : last->operand_count;
    for (int i = 0; i < operand_count && attention->pass != TILED_DELTA; i++)
        if (last->operands[i] != first)
            read_part(&tiler, i, last->operands[i]);
    if (first->op == OP_ATTENTION_DELTA) {
        read_part(&tiler, (TiledPart)ATTENTION_DY, first->operands[0]);
        read_part(&tiler, TILED_RESULT, first->operands[1]);
    }
    FOR_EACH (member, lowering->group->members)
        if (plan_of(lowering->plan, *member)->escapes)
            write_member(&tiler, *member);
    kernel_finish(&lowering->builder);
}
