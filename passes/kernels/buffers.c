#include "passes/kernels/buffers.h"

#include "common/macros.h"
#include "ir/op_cases.h"
#include "passes/precision/compact_weights.h"

// `identity` tells apart the buffers of one kind and place.
static int find_buffer(Buffers *buffers, Buffer buffer, int identity) {
    Arena *arena = buffers->schedule->arena;
    int key[] = {(int)buffer.kind, (int)buffer.place, identity};
    void **slot = map_slot(arena, &buffers->known, key, sizeof key);
    if (!*slot) {
        *slot = arena_copy(arena, &buffers->schedule->buffers.count, sizeof(int));
        vec_push(arena, &buffers->schedule->buffers, buffer);
    }
    return *(int *)*slot;
}

static DlcBufferKind buffer_kind(const Plan *plan, const Node *node) {
    switch (node->op) {
    case OP_INPUT: return DLC_BUFFER_INPUT;
    case OP_STATE: return DLC_BUFFER_STATE;
    case OP_PARTIAL: return DLC_BUFFER_PARTIAL;
    case OP_FLAG: return DLC_BUFFER_FLAGS;
    case OP_CONTROL: return DLC_BUFFER_CONTROL;
    case OP_LITERAL: return DLC_BUFFER_CONSTANT;
    case OP_CONSTANT:
    case OP_SIZE:
    case OP_IOTA:
    case OP_ARGUMENT:
#define OP(...) CASE_UNLESS_CLASS(LEAF, __VA_ARGS__)
#include "ir/ops.def"
    case OP_COUNT: break;
    }
    return assigns_state(plan, node) ? DLC_BUFFER_STATE : DLC_BUFFER_TEMPORARY;
}

// All flags lie in one buffer, and so do all controls.
static Address address_in_list(Buffers *buffers, const Node *leaf, DlcBufferKind kind) {
    int count = kind == DLC_BUFFER_FLAGS ? buffers->plan->compilation->model->flags.count : DLC_CONTROL_COUNT;
    Buffer list = {
        .kind = kind, .type = leaf->type, .bytes = dim_times(node_bytes(leaf), count), .place = leaf->origin.place};
    return (Address){.buffer = find_buffer(buffers, list, 0), .offset = poly_of(dim_of(leaf->attr.index))};
}

static int whole_buffer(Buffers *buffers, const Node *node, DlcBufferKind kind) {
    const Plan *plan = buffers->plan;
    Buffer buffer = {.kind = kind,
                     .type = node->type,
                     .bytes = node_bytes(node),
                     .place = node->origin.place,
                     .data = node->attr.data,
                     .node = node};
    if (kind == DLC_BUFFER_TEMPORARY || kind == DLC_BUFFER_CONSTANT)
        return find_buffer(buffers, buffer, node->id);
    buffer.index = op_class(node->op) == CLASS_LEAF ? node->attr.index : plan_of(plan, node)->result->index;
    if (kind == DLC_BUFFER_STATE)
        buffer.compact = compact_form_in(plan->entry, &plan->compilation->model->states.items[buffer.index]);
    return find_buffer(buffers, buffer, buffer.index);
}

static Address dense_address(Buffers *buffers, const Node *node) {
    DlcBufferKind kind = buffer_kind(buffers->plan, node);
    if (kind == DLC_BUFFER_FLAGS || kind == DLC_BUFFER_CONTROL)
        return address_in_list(buffers, node, kind);
    Address address = {.buffer = whole_buffer(buffers, node, kind)};
    Dim stride = dim_of(1);
    for (int64_t i = node->shape.rank - 1; i >= 0; i--) {
        int axis = (int)plan_of(buffers->plan, node)->order.axes[i];
        address.strides[axis] = stride;
        stride = dim_mul(stride, node->shape.dims[axis]);
    }
    return address;
}

Address address_of(Buffers *buffers, const Node *node) {
    const Node *outermost = node;
    while (plan_of(buffers->plan, outermost)->container)
        outermost = plan_of(buffers->plan, outermost)->container;
    Address address = dense_address(buffers, outermost);
    for (const NodePlan *part = plan_of(buffers->plan, node); part->container;
         part = plan_of(buffers->plan, part->container))
        address.offset = poly_add(
            address.offset, poly_of(dim_mul(part->start_in_container, address.strides[part->container->attr.axis])));
    return address;
}

int fault_buffer(Buffers *buffers, Place place) {
    return find_buffer(buffers, (Buffer){.kind = DLC_BUFFER_FAULT, .bytes = dim_of(sizeof(DlcFault)), .place = place},
                       0);
}

int scratch_buffer(Buffers *buffers, const Node *user, Dim bytes) {
    Buffer scratch = {.kind = DLC_BUFFER_TEMPORARY, .bytes = bytes, .place = user->origin.place};
    return find_buffer(buffers, scratch, buffers->plan->graph->nodes.count + user->id); // past all values' identities
}
