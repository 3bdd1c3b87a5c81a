// Brings the attention that a target has claimed into the form of ir/tiled_attention.h.
//
// A kernel sums the gradients of keys and values over the heads that share both. Any other sharing would leave it too
// few blocks, so there the gradient is taken for each head, and summed afterwards:
//
//   gradient(query [1, heads, ...])   =>   sum(gradient(broadcast(query)), over the batch)
#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "ir/tiled_attention.h"
#include "passes/kernels/attention.h"
#include "passes/target_passes.h"

static AxisSet head_axes(const Shape *scores) {
    return shape_long_axes(scores) & (BIT(scores->rank - 2) - 1);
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
    for (int i = ATTENTION_QUERY; i <= ATTENTION_VALUE; i++)
        in[i] = for_each_head(graph, in[i], &scores, head_axes(&scores) & (i == ATTENTION_QUERY ? ~0u : own));
}

// With the heads inside the positions, as projections have them. The result and the gradient will lie alike.
static Node *copy_matrix(Graph *graph, Node *x) {
    int8_t order[MAX_RANK] = {0}, positions = (int8_t)(x->shape.rank - 2);
    for (int axis = 0; axis < x->shape.rank; axis++)
        order[axis] = (int8_t)(axis > 1 && axis <= positions ? axis - 1 : axis);
    if (positions > 1)
        order[1] = positions;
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
