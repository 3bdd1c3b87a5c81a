#include "passes/kernels/values.h"

#include "common/macros.h"
#include "ir/op_cases.h"

enum { MOST_KEPT = 8 };

// The argument for `node`. A new one points at the first element that the kernel names, so that kernels which differ
// only in where they start, like the time steps of a recurrent layer, are equal.
static int argument_for(Lowering *lowering, const Node *node, Type type, Binding binding) {
    for (int i = 0; i < lowering->bound.count; i++)
        if (lowering->bound.items[i] == node)
            return i;
    Arena *arena = lowering->builder.arena;
    vec_push(arena, &lowering->bound, node);
    vec_push(arena, &lowering->bindings, binding);
    vec_push(arena, &lowering->builder.kernel->arguments, (Argument){.type = type});
    return lowering->bound.count - 1;
}

// A LOAD or STORE, yet to be added.
static Instr access(Lowering *lowering, InstrKind kind, const Node *node, Position position) {
    KernelBuilder *builder = &lowering->builder;
    const Node *copy = plan_of(lowering->plan, node)->lies_in;
    if (copy)
        return access(lowering, kind, copy, position_in_view(builder, copy->operands[0], position));
    Address address = address_of(lowering->buffers, node);
    Instr *element = index_constant(builder, address.offset);
    FOR_BITS (axis, shape_long_axes(&node->shape))
        element = index_add_scaled(builder, element, position.along[axis], address.strides[axis]);
    Instr instr = {.kind = kind, .type = node->type, .index = element->index};
    instr.argument = argument_for(lowering, node, node->type, (Binding){address.buffer, instr.index.constant});
    instr.index.constant = poly_sub(instr.index.constant, lowering->bindings.items[instr.argument].offset);
    Argument *argument = &builder->kernel->arguments.items[instr.argument];
    argument->read |= kind == INSTR_LOAD;
    argument->written |= kind != INSTR_LOAD;
    return instr;
}

Instr *add_effect(Lowering *lowering, int stage, Instr effect) {
    effect.stage = stage;
    Instr *instr = kernel_add(&lowering->builder, effect);
    vec_push(lowering->builder.arena, &lowering->builder.kernel->stages.items[stage].effects, instr);
    return instr;
}

void lower_store(Lowering *lowering, int stage, const Node *node, Position position, Instr *value, Op combine) {
    Instr store = access(lowering, INSTR_STORE, node, position);
    store.operands[0] = value;
    store.op = combine;
    lowering->builder.kernel->arguments.items[store.argument].read |= combine != OP_COPY;
    add_effect(lowering, stage, store);
}

Instr *lower_destination(Lowering *lowering, const Node *node, Position position) {
    Instr store = access(lowering, INSTR_STORE, node, position);
    store.operands[0] = kernel_constant(&lowering->builder, node->type, 0);
    store.op = OP_COPY;
    return kernel_add(&lowering->builder, store);
}

static Instr *lower_check(Lowering *lowering, const Node *node, Instr *const *operands, Instr *guard) {
    int argument = argument_for(lowering, NULL, TYPE_I64,
                                (Binding){.buffer = fault_buffer(lowering->buffers, node->origin.place)});
    lowering->builder.kernel->arguments.items[argument].written = true;
    return kernel_add(&lowering->builder, (Instr){.kind = INSTR_CHECK,
                                                  .type = node->type,
                                                  .operands = {operands[0], operands[1]},
                                                  .guard = guard,
                                                  .argument = argument,
                                                  .site = node->attr.site});
}

static Instr *lower_pad(Lowering *lowering, const Node *node, Position position, Instr *guard) {
    KernelBuilder *builder = &lowering->builder;
    const Node *x = node->operands[0];
    int axis = node->attr.axis;
    Instr *offset = index_add_constant(builder, position.along[axis], poly_of(dim_times(node->attr.start, -1)));
    position.along[axis] = index_divide(builder, offset, dim_of(node->attr.step));
    Instr *between = index_add_scaled(builder, offset, position.along[axis], dim_of(-node->attr.step));
    Instr *inside = kernel_and(builder, index_in_range(builder, position.along[axis], x->shape.dims[axis]),
                               index_in_range(builder, between, dim_of(1)));
    Instr *value =
        lower_value(lowering, x, position_within(builder, position, &x->shape), kernel_and(builder, guard, inside));
    if (!inside)
        return value;
    return kernel_scalar(builder, OP_SELECT, node->type, inside, value,
                         kernel_constant(builder, node->type, node->attr.number));
}

static Instr *lower_lookup(Lowering *lowering, const Node *node, Position position, Instr *guard) {
    KernelBuilder *builder = &lowering->builder;
    const Node *table = node->operands[0], *ids = node->operands[1];
    Instr *id =
        index_of_value(builder, lower_value(lowering, ids, position_within(builder, position, &ids->shape), guard));
    Position element = position;
    element.along[node->attr.axis] = id;
    for (int axis = 1; axis < table->shape.rank && node->op == OP_LOOKUP; axis++)
        element.along[axis] = position.along[ids->shape.rank + axis - 1];
    return lower_value(lowering, table, position_within(builder, element, &table->shape), guard);
}

static Instr *lower_elementwise(Lowering *lowering, const Node *node, Position position, Instr *guard) {
    Instr *operands[MAX_ELEMENTWISE_OPERANDS] = {0};
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = lower_value(lowering, node->operands[i], position, guard);
    if (node->op == OP_CHECK)
        return lower_check(lowering, node, operands, guard);
    return kernel_scalar(&lowering->builder, node->op, node->type, operands[0], operands[1], operands[2]);
}

// One that is not in memory.
static Instr *lower_leaf(KernelBuilder *builder, const Node *leaf, Position position) {
    if (leaf->op == OP_CONSTANT)
        return kernel_constant(builder, leaf->type, leaf->attr.number);
    ENSURE(leaf->op == OP_SIZE || leaf->op == OP_IOTA);
    Instr *index = leaf->op == OP_SIZE ? index_constant(builder, poly_of(leaf->attr.size)) : position.along[0];
    return kernel_cast(builder, index, leaf->type);
}

Instr *lower_definition(Lowering *lowering, const Node *node, Position position, Instr *guard) {
    if (op_class(node->op) == CLASS_LEAF)
        return lower_leaf(&lowering->builder, node, position);
    if (op_class(node->op) == CLASS_ELEMENTWISE)
        return lower_elementwise(lowering, node, position, guard);
    switch (node->op) {
    case OP_PAD: return lower_pad(lowering, node, position, guard);
    case OP_LOOKUP:
    case OP_GATHER: return lower_lookup(lowering, node, position, guard);
#define OP(...) CASE_UNLESS_CLASS(INDEXED, __VA_ARGS__)
#include "ir/ops.def"
    case OP_COUNT: break;
    }
    INTERNAL_ERROR("%s cannot be computed an element at a time", op_name(node->op));
}

// A later stage takes what an earlier one kept. If rows are too long for that, it computes the value again.
static Instr *member_value(Lowering *lowering, const Node *node) {
    Member *member = NULL;
    int kept = 0;
    FOR_EACH (other, lowering->members) {
        member = other->node == node ? other : member;
        kept += other->kept != NULL;
    }
    ENSURE(member);
    Dim points = shape_extent(&lowering->group->domain, lowering->group->reduced);
    bool varies =
        !plan_of(lowering->plan, node)->per_row && op_class(node->op) != CLASS_REDUCTION && node->op != OP_CONTRACT;
    if (!varies || member->stage == lowering->stage || !dim_is_static(points) ||
        dim_constant(points) > MAX_KEPT_ELEMENTS)
        return member->value;
    if (!member->kept && kept < MOST_KEPT)
        member->kept = add_effect(lowering, member->stage,
                                  (Instr){.kind = INSTR_KEEP, .type = node->type, .operands = {member->value}});
    return member->kept ? member->kept : member->value;
}

Instr *lower_value(Lowering *lowering, const Node *node, Position position, Instr *guard) {
    KernelBuilder *builder = &lowering->builder;
    for (; op_class(node->op) == CLASS_VIEW; node = node->operands[0])
        position = view_source(builder, node, position);
    const NodePlan *own = plan_of(lowering->plan, node);
    if (own->group == lowering->group)
        return member_value(lowering, node);
    if (own->stored || leaf_in_memory(node)) {
        Instr load = access(lowering, INSTR_LOAD, node, position);
        load.guard = guard;
        return kernel_add(builder, load);
    }
    struct {
        const Node *node;
        const Instr *guard;
        int64_t stage;
        Position position;
    } key = {node, guard, lowering->stage, position};
    Instr *value = map_get(&lowering->known, &key, sizeof key);
    if (!value) {
        value = lower_definition(lowering, node, position, guard);
        *map_slot(builder->arena, &lowering->known, &key, sizeof key) = value;
        if (op_class(node->op) != CLASS_LEAF)
            vec_push(builder->arena, &lowering->computed, node);
    }
    return value;
}
