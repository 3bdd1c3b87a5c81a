#include "passes/kernels/buffers.h"

#include "common/macros.h"
#include "passes/compact_weights.h"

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

static Address dense_address(Buffers *buffers, const Node *node) {
    const Plan *plan = buffers->plan;
    Address address = {0};
    Buffer buffer = {.index = node->attr.index,
                     .type = node->type,
                     .bytes = node_bytes(node),
                     .place = node->origin.place,
                     .node = node};
    switch (node->op) {
    case OP_INPUT: buffer.kind = DLC_BUFFER_INPUT; break;
    case OP_STATE: buffer.kind = DLC_BUFFER_STATE; break;
    case OP_PARTIAL: buffer.kind = DLC_BUFFER_PARTIAL; break;
    case OP_FLAG:
    case OP_CONTROL: {
        int entries = node->op == OP_FLAG ? plan->compilation->model->flags.count : DLC_CONTROL_COUNT;
        buffer = (Buffer){.kind = node->op == OP_FLAG ? DLC_BUFFER_FLAGS : DLC_BUFFER_CONTROL,
                          .type = node->type,
                          .bytes = dim_times(buffer.bytes, entries),
                          .place = buffer.place};
        address.offset = poly_of(dim_of(node->attr.index));
        break;
    }
    default:
        buffer.kind = assigns_state(plan, node) ? DLC_BUFFER_STATE
                      : node->op == OP_LITERAL  ? DLC_BUFFER_CONSTANT
                                                : DLC_BUFFER_TEMPORARY;
        buffer.index = assigns_state(plan, node) ? plan_of(plan, node)->result->index : 0;
        buffer.data = node->attr.data;
    }
    if (buffer.kind == DLC_BUFFER_STATE)
        buffer.compact = compact_form_in(plan->entry, &plan->compilation->model->states.items[buffer.index]);
    bool is_own = buffer.kind == DLC_BUFFER_TEMPORARY || buffer.kind == DLC_BUFFER_CONSTANT;
    address.buffer = find_buffer(buffers, buffer, is_own ? node->id : buffer.index);
    Dim stride = dim_of(1);
    for (int64_t i = node->shape.rank - 1; i >= 0; i--) {
        int axis = (int)plan_of(plan, node)->order.axes[i];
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
    return find_buffer(buffers, (Buffer){.kind = DLC_BUFFER_TEMPORARY, .bytes = bytes, .place = user->origin.place},
                       ~user->id);
}
