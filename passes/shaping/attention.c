// Brings the attention that a target has claimed into the form of ir/tiled_attention.h.
//
// A kernel sums the gradients of keys and values over the heads that share both. Any other sharing would leave it too
// few blocks, so there the gradient is taken for each head, and summed afterwards:
//
//   gradient(query [1, heads, ...])   =>   sum(gradient(broadcast(query)), over the batch)
#include "passes/kernels/attention.h"
#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "ir/tiled_attention.h"
#include "passes/shaping/passes.h"

static AxisSet head_axes(const Shape *scores) {
    return shape_long_axes(scores) & axes_before(scores->rank - 2);
}

static Node *for_each_head(Graph *graph, Node *x, const Shape *scores, AxisSet axes) {
    Shape shape = x->shape;
    FOR_BITS (axis, axes)
        shape.dims[axis] = scores->dims[axis];
    return graph_broadcast(graph, x, shape);
}

static void unshare(Graph *graph, Node **in) {
    Shape scores = attention_scores_shape(in[ATTENTION_QUERY], in[ATTENTION_KEY]);
    AxisSet own = shape_long_axes(&in[ATTENTION_KEY]->shape) | shape_long_axes(&in[ATTENTION_VALUE]->shape);
    for (int axis = 0; axis < scores.rank; axis++)
        own |= dim_is_static(scores.dims[axis]) ? 0 : BIT(axis);
    AxisSet heads = head_axes(&scores);
    for (int i = ATTENTION_QUERY; i <= ATTENTION_VALUE; i++)
        in[i] = for_each_head(graph, in[i], &scores, i == ATTENTION_QUERY ? heads : heads & own);
}

// With the heads inside the positions, as projections have them. The result and the gradient will lie alike.
static Node *copy_matrix(Graph *graph, Node *x) {
    int positions = (int)x->shape.rank - 2;
    int8_t order[MAX_RANK] = {0};
    for (int axis = 0; axis < x->shape.rank; axis++)
        order[axis] = (int8_t)axis;
    for (int axis = positions; axis > 1; axis--) { // the positions move out, until only the first axis is outside them
        order[axis] = order[axis - 1];
        order[axis - 1] = (int8_t)positions;
    }
    return graph_copy(graph, x, order);
}

static Node *prepare(Graph *into, const Node *old, Node *const *operands, void *context) {
    (void)context;
    if (!op_is_attention(old->op))
        return NULL;
    Node *in[ATTENTION_OPERAND_COUNT];
    for (int i = 0; i < old->operand_count; i++)
        in[i] = tiled_reads_matrix(old, i) && !is_strided_matrix(operands[i]) ? copy_matrix(into, operands[i])
                                                                              : operands[i];
    if (old->op != OP_ATTENTION_GRADIENT)
        return graph_clone(into, old, in);
    unshare(into, in);
    if (old->attr.index == ATTENTION_MASK || shape_equal(&old->shape, &in[old->attr.index]->shape))
        return graph_clone(into, old, in);
    Node terms = *old;
    terms.type = TYPE_F32;
    terms.shape = in[old->attr.index]->shape;
    AxisSet shared = shape_long_axes(&terms.shape) & ~shape_long_axes(&old->shape);
    return graph_cast(into, graph_reduce(into, OP_SUM, graph_clone(into, &terms, in), shared), old->type);
}

Graph *pass_prepare_attention(const Compilation *compilation, const Graph *graph) {
    (void)compilation;
    FOR_EACH (node, graph->nodes)
        if (op_is_attention((*node)->op))
            return graph_rewrite(graph, prepare, NULL);
    return (Graph *)graph;
}
