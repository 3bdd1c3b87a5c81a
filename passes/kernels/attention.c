#include "passes/kernels/attention.h"

#include "common/macros.h"
#include "ir/tiled_attention.h"

#include <string.h>

enum { FURTHEST_PARTNER = 64 }; // in groups

// ---- Strides ----

// A loop for each axis of a shape, with which to try where views lead.
typedef struct {
    KernelBuilder builder;
    LoopNest nest;
    Position start;
} Trial;

static Trial begin_trial(const Shape *shape) {
    Trial trial = {.builder = kernel_begin(arena_create(), KERNEL_ATTENTION), .nest = nest_over(shape)};
    trial.start = nest_enter(&trial.nest, &trial.builder);
    return trial;
}

// Ends the trial, and gives whether a step along any axis from `first_axis` on always moves the position equally far.
static bool keeps_strides(Trial *trial, Position position, int64_t first_axis) {
    kernel_finish(&trial->builder);
    bool keeps = true;
    Dim stride;
    for (int loop = 0; loop < trial->nest.loop_count; loop++)
        for (int axis = 0; axis < MAX_RANK && trial->nest.axis_of[loop] >= first_axis; axis++)
            keeps &= index_stride(&position.along[axis]->index, loop, &stride);
    arena_destroy(trial->builder.arena);
    return keeps;
}

bool is_strided_matrix(const Node *node) {
    const Node *base = node;
    Trial trial = begin_trial(&node->shape);
    Position position = trial.start;
    for (; op_class(base->op) == CLASS_VIEW; base = base->operands[0])
        position = view_source(&trial.builder, base, position);
    return keeps_strides(&trial, position, node->shape.rank - 2) && (base->operand_count || leaf_in_memory(base));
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
    const Node *container = plan_of(plan, node)->container;
    bool stays_intact = container && container->op == OP_CONCAT; // for the result's other readers
    if (!op_is_attention(x->op) || plan_of(plan, x)->lies_in || (plan_of(plan, x)->readers > 1 && !stays_intact))
        return NULL;
    Trial trial = begin_trial(&x->shape);
    return keeps_strides(&trial, position_in_view(&trial.builder, node->operands[0], trial.start), 0) ? x : NULL;
}

static TiledPass pass_of(const Plan *plan, const Node *node) {
    bool joins = target_of(plan->compilation->target, node)->joins_attention_gradients;
    return joins && node->op == OP_ATTENTION_GRADIENT ? TILED_BACKWARD : tiled_pass_of(node);
}

static bool can_share_launch(const Plan *plan, const Node *node, const Node *member) {
    TiledPass pass = pass_of(plan, node);
    if (member->op == OP_ATTENTION_DELTA)
        return (pass == TILED_BY_QUERIES || pass == TILED_BACKWARD) && node->operands[ATTENTION_DELTA] == member &&
               node->operands[ATTENTION_DY] == member->operands[0];
    size_t operand_bytes = sizeof(Node *) * (size_t)MIN(node->operand_count, member->operand_count);
    return pass == pass_of(plan, member) && tiled_part_of(node) != tiled_part_of(member) &&
           memcmp((const void *)node->operands, (const void *)member->operands, operand_bytes) == 0 &&
           node->attr.number == member->attr.number && node->attr.masked == member->attr.masked &&
           memcmp(&node->attr.attention, &member->attr.attention, sizeof(AttentionRules)) == 0;
}

static bool can_join(const Plan *plan, const Node *node, const Group *group) {
    bool can = op_is_attention(group->members.items[0]->op);
    FOR_EACH (member, group->members)
        can = can && ((*member)->op == OP_COPY || can_share_launch(plan, node, *member));
    return can;
}

Group *attention_group_for(const Plan *plan, const Node *node) {
    const Node *result = copied_result(plan, node);
    if (result)
        return plan_of(plan, result)->group;
    if (node->op != OP_ATTENTION && node->op != OP_ATTENTION_GRADIENT)
        return NULL;
    for (int i = plan->groups.count - 1; i >= MAX(0, plan->groups.count - FURTHEST_PARTNER); i--)
        if (can_join(plan, node, plan->groups.items[i]))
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
        value = kernel_cast(&tiler->lowering->builder, value, TYPE_F32);
    tiler->attention->parts[part] = value;
}

// The log-sum-exp costs little, and with it evaluation can share a function with training.
static bool is_written(const Plan *plan, const Node *member) {
    const NodePlan *own = plan_of(plan, member);
    return member->op != OP_COPY && (own->escapes || own->lies_in || member->op == OP_ATTENTION_LSE);
}

static Dim last_extent(const Node *node) {
    return node->shape.dims[node->shape.rank - 1];
}

// Gives the position along the heads. Along `own_axes`, each has results of its own.
static Position make_loops(KernelBuilder *builder, const Node *node, AxisSet own_axes) {
    Node *const *in = node->operands;
    bool is_delta = node->op == OP_ATTENTION_DELTA;
    Shape scores = is_delta ? node->shape : attention_scores_shape(in[ATTENTION_QUERY], in[ATTENTION_KEY]);
    int queries = (int)scores.rank - 2;
    Shape heads = shape_reduced(scores, BIT(queries) | BIT(queries + 1));
    LoopNest nest = nest_over(&heads);
    Position head = nest_enter(&nest, builder);

    Kernel *kernel = builder->kernel;
    for (int loop = 0; loop < nest.loop_count; loop++)
        kernel->parallel |= HAS_BIT(own_axes, nest.axis_of[loop]) ? BIT(loop) : 0;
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
    AxisSet own_axes = shape_long_axes(&first->shape);
    FOR_EACH (member, lowering->group->members) {
        last = (*member)->op == OP_COPY ? last : *member;
        own_axes &= shape_long_axes(&last->shape);
    }
    lowering->builder = kernel_begin(arena, KERNEL_ATTENTION);
    TiledAttention *attention = NEW(arena, TiledAttention);
    *attention = (TiledAttention){.pass = pass_of(lowering->plan, last), .node = last};
    lowering->builder.kernel->attention = attention;
    Tiler tiler = {lowering, attention, make_loops(&lowering->builder, last, own_axes), (int)last->shape.rank};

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
        if (is_written(lowering->plan, *member)) {
            TiledPart part = tiled_part_of(*member);
            attention->parts[part] = lower_destination(lowering, *member, position_of(&tiler, part, *member));
        }
    kernel_finish(&lowering->builder);
}
