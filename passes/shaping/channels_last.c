// Gives each convolution that a target claims its operands as dense, channels-last arrays.
//
//   h = relu(x); y = conv(h, w); z = y + h   =>   h = copy(relu(x)); y = conv(h, copy(w)); z = y + h
//
// The copy is the kernel that computes the value, and all of the value's other readers read the copy. So an activation
// is stored once, for the convolution, for the weight's gradient and for a residual connection.
#include "passes/shaping/channels_last.h"

#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/shaping/relu_masks.h"

typedef struct {
    const Node **wanted_as; // by old id: the view of the node that a convolution reads, or NULL
    Node **arrays;          // by old id: what a convolution reads in the node's place
} Arranger;

static bool only_rearranges(const Node *node) {
    return node->op == OP_RESHAPE || node->op == OP_PERMUTE;
}

static const Node *before_rearranging(const Node *node) {
    while (only_rearranges(node))
        node = node->operands[0];
    return node;
}

// Does to x what leads to `view`, and the reverse.
static Node *rearrange(Graph *graph, Node *x, const Node *view) {
    if (!only_rearranges(view))
        return x;
    return graph_clone(graph, view, (Node *[]){rearrange(graph, x, view->operands[0])});
}

static Node *restore(Graph *graph, Node *x, const Node *view) {
    for (; only_rearranges(view); view = view->operands[0]) {
        int8_t inverse[MAX_RANK] = {0};
        for (int axis = 0; axis < view->shape.rank && view->op == OP_PERMUTE; axis++)
            inverse[view->attr.order[axis]] = (int8_t)axis;
        x = view->op == OP_PERMUTE ? graph_permute(graph, x, inverse)
                                   : graph_reshape(graph, x, view->operands[0]->shape);
    }
    return x;
}

static Node *with_own_memory(Graph *graph, Node proposed) {
    proposed.attr.serial = SERIAL_OF_SHARED_OPERAND;
    return graph_add(graph, &proposed);
}

static Node *copy_of(Graph *graph, Node *x) {
    return with_own_memory(graph, *graph_copy(graph, x, CHANNELS_LAST));
}

// A concatenation takes the order of its first part.
static Node *concat_in_order(Graph *graph, const Node *old, Node *const *operands) {
    Node proposed = *old;
    proposed.operands = arena_copy(graph->arena, (const void *)operands, (size_t)old->operand_count * sizeof(Node *));
    proposed.operands[0] = graph_copy(graph, operands[0], CHANNELS_LAST);
    return with_own_memory(graph, proposed);
}

// Row-major and channels-last are one order where there is one channel, or one place.
static bool lies_in_order(const Node *node) {
    const Dim *dims = node->shape.dims;
    bool is_either = dim_is(dims[1], 1) || (dim_is(dims[2], 1) && dim_is(dims[3], 1));
    return op_is_convolution(node->op) || ((node->op == OP_STATE || node->op == OP_INPUT) && is_either);
}

// cuDNN's result has its operands' type.
static Node *convolve_arrays(const Arranger *arranger, Graph *graph, const Node *old, Node *const *operands) {
    Node *arrays[2];
    for (int i = 0; i < COUNT_OF(arrays); i++) {
        Node *shared = arranger->arrays[old->operands[i]->id];
        if (shared)
            arrays[i] = shared;
        else
            arrays[i] = lies_in_order(operands[i]) ? operands[i] : copy_of(graph, operands[i]);
    }
    Node convolution = *old;
    convolution.type = arrays[0]->type;
    return graph_cast(graph, graph_clone(graph, &convolution, arrays), old->type);
}

static Node *arrange(Graph *into, const Node *old, Node *const *operands, void *context) {
    const Arranger *arranger = context;
    const Node *view = arranger->wanted_as[old->id];
    if (op_is_convolution(old->op))
        return convolve_arrays(arranger, into, old, operands);
    if (!view)
        return NULL;
    if (old->op == OP_CONCAT && view == old)
        return arranger->arrays[view->id] = concat_in_order(into, old, operands);
    Node *array = arranger->arrays[view->id] = copy_of(into, rearrange(into, graph_clone(into, old, operands), view));
    return restore(into, array, view);
}

// Whether a kernel that computes the node could as well write it in another order.
static bool can_change_order(const Node *node) {
    OpClass class = op_class(node->op);
    return (class == CLASS_ELEMENTWISE && node->op != OP_COPY) || class == CLASS_INDEXED || class == CLASS_REDUCTION ||
           node->op == OP_CONCAT;
}

static bool has_convolutions(const Graph *graph) {
    FOR_EACH (node, graph->nodes)
        if (op_is_convolution((*node)->op))
            return true;
    return false;
}

Graph *arrange_claimed_convolutions(const Graph *graph) {
    if (!has_convolutions(graph))
        return (Graph *)graph;
    graph = recompute_relu_masks(graph); // or they would read the copies too
    Arranger arranger = {NEW_ARRAY(graph->arena, const Node *, graph->nodes.count),
                         NEW_ARRAY(graph->arena, Node *, graph->nodes.count)};
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        for (int i = 0; i < node->operand_count && op_is_convolution(node->op); i++) {
            const Node *base = before_rearranging(node->operands[i]);
            if (can_change_order(base) && !arranger.wanted_as[base->id])
                arranger.wanted_as[base->id] = node->operands[i];
        }
    }
    return graph_rewrite(graph, arrange, &arranger);
}
