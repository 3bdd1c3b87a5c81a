// Turns each group into a kernel and its launch. Equal kernels are kept once.
#include "common/macros.h"
#include "ir/attention.h"
#include "ir/op_cases.h"
#include "ir/repeat.h"
#include "passes/kernels/attention.h"
#include "passes/kernels/values.h"

static bool is_reduction(const Node *node) {
    return op_class(node->op) == CLASS_REDUCTION;
}

// The number of reductions that must finish, one after another, before the node can be computed.
static int stage_of(const Lowering *lowering, const Node *node) {
    int stage = 0;
    FOR_EACH (source, plan_of(lowering->plan, node)->sources)
        FOR_EACH (member, lowering->members)
            if (member->node == source->node)
                stage = MAX(stage, member->stage + is_reduction(member->node));
    return stage;
}

static Position position_of(Lowering *lowering, const Node *node, Position point) {
    Shape domain = domain_of(lowering->plan, node).shape;
    Position position = position_within(&lowering->builder, point, &SHAPE_SCALAR);
    FOR_BITS (axis, shape_long_axes(&domain))
        position.along[axis] = point.along[plan_of(lowering->plan, node)->slots.axes[axis]];
    return position;
}

static Instr *lower_operand(Lowering *lowering, const Node *node, int operand, Position position) {
    const Node *x = node->operands[operand];
    return lower_value(lowering, x, position_within(&lowering->builder, position, &x->shape), NULL);
}

static Instr *lower_reduction(Lowering *lowering, const Node *node, Position position) {
    KernelBuilder *builder = &lowering->builder;
    Instr reduce = {.kind = INSTR_REDUCE,
                    .op = node->op,
                    .type = node->type,
                    .operands = {lower_operand(lowering, node, 0, position)}};
    if (op_finds_position(node->op)) {
        Instr *flat = index_constant(builder, (Poly){0});
        FOR_BITS (axis, node->attr.axes)
            flat = index_add_scaled(builder, position.along[axis], flat, node->operands[0]->shape.dims[axis]);
        reduce.operands[1] = kernel_cast(builder, flat, TYPE_I32);
    }
    return add_effect(lowering, lowering->stage, reduce);
}

// A contraction's product, and the terms that it may have.
static Instr *lower_sums(Lowering *lowering, const Node *node, Position position) {
    KernelBuilder *builder = &lowering->builder;
    Instr *sum = kernel_add(builder, (Instr){.kind = INSTR_PRODUCT, .type = TYPE_F32});
    for (int i = 2; i < node->operand_count; i++) {
        Instr *term = kernel_cast(builder, lower_operand(lowering, node, i, position), TYPE_F32);
        sum = kernel_scalar(builder, OP_ADD, TYPE_F32, sum, term, NULL);
    }
    return kernel_cast(builder, sum, node->type);
}

static Instr *lower_cumsum(Lowering *lowering, const Node *node, Position position) {
    Instr *term = lower_operand(lowering, node, 0, position);
    if (!lowering->group->reduced) // its axis has one place
        return term;
    lowering->builder.kernel->stages.items[0].ordered = true;
    return kernel_add(&lowering->builder, (Instr){.kind = INSTR_SCAN, .type = node->type, .operands = {term}});
}

static void lower_scatter(Lowering *lowering, const Node *node, Position position) {
    Position target = position;
    target.along[node->attr.axis] = index_of_value(&lowering->builder, lower_operand(lowering, node, 1, position));
    lowering->builder.kernel->stages.items[0].ordered = true;
    Op combine = node->attr.takes_maximum ? OP_MAXIMUM : OP_ADD;
    Instr *term = lower_operand(lowering, node, 2, position);
    lower_store(lowering, 0, node, target, term, node->attr.only_fills ? OP_COPY : combine);
}

// Gives its value at the position, or NULL if it has stored that itself.
static Instr *lower_member(Lowering *lowering, const Node *node, Position position) {
    if (is_reduction(node))
        return lower_reduction(lowering, node, position);
    Contraction *contraction = &lowering->builder.kernel->contraction;
    switch (node->op) {
    case OP_CONTRACT:
        contraction->a = lower_operand(lowering, node, 0, position);
        contraction->b = lower_operand(lowering, node, 1, position);
        contraction->node = node;
        return lower_sums(lowering, node, position);
    case OP_CUMSUM: return lower_cumsum(lowering, node, position);
    case OP_SCATTER: lower_scatter(lowering, node, position); return NULL;
    case OP_TRANSFER: // these have no loops: op_moves_data,
    case OP_ALL_SUM:
    case OP_ALL_GATHER:
    case OP_SCATTER_SUM:
    case OP_ARGSORT: // op_is_call,
    case OP_SUPPRESS:
    case OP_COMPONENTS:
    case OP_RECTANGLES:
    case OP_CONCAT: // op_only_places,
    case OP_SPLICE:
    case OP_TAPE:
    case OP_RECORD:
    case OP_REPEAT:
    case OP_REWIND:
    case OP_SCAN_LAST: // and what an earlier pass has replaced
    case OP_SCAN_STACK: INTERNAL_ERROR("%s has no loops", op_name(node->op));
#define OP(...) CASE_UNLESS_CLASS(OPAQUE, __VA_ARGS__)
#include "ir/ops.def"
    case OP_COUNT: break;
    }
    return lower_definition(lowering, node, position, NULL);
}

static bool has_one_value_a_row(const Lowering *lowering, const Node *node) {
    return plan_of(lowering->plan, node)->per_row || is_reduction(node) || node->op == OP_CONTRACT;
}

static void ensure_stage(Lowering *lowering, int stage, LoopSet loops) {
    while (lowering->builder.kernel->stages.count <= stage)
        vec_push(lowering->builder.arena, &lowering->builder.kernel->stages, (Stage){.loops = loops});
}

static void lower_members(Lowering *lowering, const LoopNest *nest) {
    Arena *arena = lowering->builder.arena;
    Kernel *kernel = lowering->builder.kernel;
    Position point = nest_enter(nest, &lowering->builder);

    for (int loop = 0; loop < nest->loop_count; loop++)
        if (!HAS_BIT(lowering->group->reduced, nest->axis_of[loop]))
            kernel->parallel |= BIT(loop);
    LoopSet inner = kernel_inner_loops(kernel);

    FOR_EACH (item, lowering->group->members) {
        const Node *node = *item;
        Position position = position_of(lowering, node, point);
        lowering->stage = stage_of(lowering, node);
        if (!plan_of(lowering->plan, node)->per_row && node->op != OP_CONTRACT)
            ensure_stage(lowering, lowering->stage, inner);
        Instr *value = lower_member(lowering, node, position);
        vec_push(arena, &lowering->members, (Member){node, lowering->stage, value, NULL});
        vec_push(arena, &lowering->computed, node);
        if (value && plan_of(lowering->plan, node)->escapes && !has_one_value_a_row(lowering, node))
            lower_store(lowering, lowering->stage, node, position, value, OP_COPY);
    }
    int last = kernel->stages.count;
    FOR_EACH (member, lowering->members)
        if (plan_of(lowering->plan, member->node)->escapes && has_one_value_a_row(lowering, member->node)) {
            ensure_stage(lowering, last, 0);
            lower_store(lowering, last, member->node, position_of(lowering, member->node, point), member->value,
                        OP_COPY);
        }
}

static void lower_loops(Lowering *lowering, KernelKind kind) {
    const Lowering blank = *lowering;
    LoopNest nest = nest_over(&lowering->group->domain);
    do {
        *lowering = blank;
        lowering->builder = kernel_begin(blank.builder.arena, kind);
        lower_members(lowering, &nest);
    } while (nest_refine(&nest, &lowering->builder));
    kernel_finish(&lowering->builder);
}

static void bind_whole(Lowering *lowering, int buffer, Argument argument) {
    vec_push(lowering->builder.arena, &lowering->bindings, (Binding){.buffer = buffer});
    vec_push(lowering->builder.arena, &lowering->builder.kernel->arguments, argument);
}

static void bind_scratch(Lowering *lowering, const Node *node, Dim bytes) {
    if (!dim_is(bytes, 0))
        bind_whole(lowering, scratch_buffer(lowering->buffers, node, bytes),
                   (Argument){TYPE_U8, .read = true, .written = true});
}

// Whether every step of the node's loops multiplies equally many rows by the same operand. Blocks of tokens differ in
// size, and are there to save memory.
static bool is_shared_by_steps(const Node *node, const Node *operand) {
    for (const Repeat *repeat = node->repeat; repeat; repeat = repeat->outer)
        if (repeat->takes_blocks)
            return false;
    return node->repeat && !operand->repeat;
}

static void hold_shared_operand(Lowering *lowering, const Node *node) {
    const Compilation *compilation = lowering->plan->compilation;
    const Target *target = target_of(compilation->target, node);
    Contraction *contraction = &lowering->builder.kernel->contraction;
    if (!compilation->options.optimize || !target->held_bytes ||
        !is_shared_by_steps(node, node->operands[contraction->swapped ? 0 : 1]))
        return;
    Dim bytes = target->held_bytes(lowering->builder.kernel);
    if (dim_is(bytes, 0))
        return;
    int buffer = scratch_buffer(lowering->buffers, node, bytes);
    lowering->buffers->schedule->buffers.items[buffer].is_held = true;
    contraction->held = lowering->bindings.count;
    bind_whole(lowering, buffer, (Argument){TYPE_U8, .read = true, .written = true});
}

static void lower_contraction(Lowering *lowering, const Node *node) {
    lower_loops(lowering, KERNEL_CONTRACTION);
    const Method *method = node->attr.method;
    if (!method)
        hold_shared_operand(lowering, node);
    if (method && method->workspace_bytes) {
        lowering->builder.kernel->contraction.workspace = lowering->bindings.count;
        bind_scratch(lowering, node, dim_of(method->workspace_bytes(node)));
    }
}

// A call or a transfer takes dense arrays, and has no instructions.
static Kernel *begin_whole(Lowering *lowering, const Node *node, KernelKind kind) {
    lowering->builder = kernel_begin(lowering->builder.arena, kind);
    for (int i = 0; i < node->operand_count; i++) {
        const Node *x = node->operands[i];
        bind_whole(lowering, address_of(lowering->buffers, x).buffer, (Argument){x->type, .read = true});
    }
    bind_whole(lowering, address_of(lowering->buffers, node).buffer, (Argument){node->type, .written = true});
    vec_push(lowering->builder.arena, &lowering->computed, node);
    return lowering->builder.kernel;
}

static void lower_call(Lowering *lowering, const Node *node) {
    const Target *target = target_of(lowering->plan->compilation->target, node);
    ENSURE(target->claims(node));
    begin_whole(lowering, node, KERNEL_CALL)->call = node;
    bind_scratch(lowering, node, target->call_scratch_bytes(node));
}

static Lowering lower_kernel(const Plan *plan, Buffers *buffers, const Group *group, Arena *arena) {
    const Node *first = group->members.items[0];
    Lowering lowering = {.plan = plan, .group = group, .buffers = buffers, .builder.arena = arena};
    if (op_moves_data(first->op))
        begin_whole(&lowering, first, KERNEL_TRANSFER)->transfer_bytes = node_bytes(first);
    else if (op_is_attention(first->op))
        lower_attention(&lowering);
    else if (op_is_call(first->op))
        lower_call(&lowering, first);
    else if (first->op == OP_CONTRACT)
        lower_contraction(&lowering, first);
    else
        lower_loops(&lowering, KERNEL_LOOPS);
    return lowering;
}

// Most kernels of a deep model are repeats, so each is built in scratch memory, and again for good only if it is new.
static Launch lower_group(const Plan *plan, Buffers *buffers, const Group *group) {
    Compilation *compilation = plan->compilation;
    Arena *arena = plan->graph->arena, *scratch = arena_create();
    Place place = group->members.items[0]->origin.place;
    Lowering lowering = lower_kernel(plan, buffers, group, scratch);
    Text identity = {.arena = scratch};
    text_printf(&identity, "%d ", place);
    kernel_identity(&identity, lowering.builder.kernel);
    void **known = map_slot(arena, &compilation->kernels_by_text, identity.bytes, identity.length);
    if (!*known) {
        Kernel *kernel = *known = lower_kernel(plan, buffers, group, arena).builder.kernel;
        kernel_verify(kernel);
        kernel->id = compilation->kernels.count;
        vec_push(arena, &compilation->kernels, kernel);
    }
    Launch launch = {.kernel = *known,
                     .place = place,
                     .whole = (plan->entry->traits & (DLC_ENTRY_SHARED | DLC_ENTRY_IN_LOCKSTEP)) &&
                              !group->members.items[0]->origin.sharded,
                     .why_apart = group->why_apart,
                     .repeat = group->members.items[0]->repeat,
                     .bindings =
                         arena_copy(arena, lowering.bindings.items, (size_t)lowering.bindings.count * sizeof(Binding))};
    FOR_EACH (node, lowering.computed)
        vec_push(arena, &launch.nodes, *node);
    arena_destroy(scratch);
    return launch;
}

Schedule *lower_groups(const Plan *plan) {
    Arena *arena = plan->graph->arena;
    Schedule *schedule = NEW(arena, Schedule);
    schedule->arena = arena;
    schedule->entry = plan->entry;
    schedule->likely_batch = plan->compilation->model->batch_size;
    Buffers buffers = {.plan = plan, .schedule = schedule};
    FOR_EACH (group, plan->groups)
        if (!op_only_places((*group)->members.items[0]->op))
            vec_push(arena, &schedule->launches, lower_group(plan, &buffers, *group));
    FOR_EACH (result, plan->graph->results)
        if (result->role != RESULT_STATE)
            vec_push(arena, &schedule->results,
                     (DlcResult){result->role, result->index, address_of(&buffers, result->node).buffer});
    return schedule;
}
