// Each gradient builds the forward pass again. Equal nodes are made once, so that finds the probabilities which the
// forward pass has, and the log-sum-exp is left without a use.
//
//   gradient(value) = weights.T @ dy
//   gradient(scores) = (d - sum(d * probabilities)) * probabilities, where d is dy @ value.T after dropout
//   gradient(query) = gradient(scores) @ key * scale, and likewise for the key
#include "passes/decompose/attention.h"

#include "common/macros.h"
#include "ir/attention.h"
#include "ir/build.h"
#include "passes/decompose/decompose.h"

#include <math.h>

typedef struct {
    Graph *graph;
    const Node *node;
    Node *const *in;
} Attention;

static AxisSet last_axis(const Node *x) {
    return BIT(x->shape.rank - 1);
}

static Node *wide(Graph *graph, Node *x) {
    return graph_cast(graph, x, TYPE_F32);
}

// What goes into a product has the type of the other factors.
static Node *as_factor(const Attention *attention, Node *x) {
    return graph_cast(attention->graph, x, attention->in[ATTENTION_QUERY]->type);
}

static Node *scale_of(const Attention *attention) {
    return graph_constant(attention->graph, TYPE_F32, SHAPE_SCALAR, attention->node->attr.number);
}

static Node *scores_of(const Attention *attention) {
    return attention_scores(attention->graph, attention->in, scale_of(attention),
                            attention->node->attr.attention.is_causal);
}

static Node *probabilities_of(const Attention *attention) {
    Node *scores = scores_of(attention);
    return as_factor(attention, decompose_softmax(attention->graph, OP_SOFTMAX, scores, last_axis(scores),
                                                  attention->node->attr.masked));
}

static Node *weights_of(const Attention *attention) {
    return attention_weights(attention->graph, attention->in, probabilities_of(attention));
}

static Node *log_sum_exp(const Attention *attention) {
    Graph *graph = attention->graph;
    Node *scores = scores_of(attention), *top = graph_reduce(graph, OP_MAX, scores, last_axis(scores));
    Node *sees_keys = graph_binary_number(graph, OP_NE, top, -INFINITY);
    top = graph_only_where(graph, sees_keys, top);
    Node *terms = graph_unary(graph, OP_EXP, graph_binary(graph, OP_SUB, scores, top));
    Node *rest = graph_unary(graph, OP_LOG, graph_reduce(graph, OP_SUM, terms, last_axis(scores)));
    if (attention->node->attr.masked)
        rest = graph_only_where(graph, sees_keys, rest);
    return graph_concat(graph, (Node *[]){top, rest}, LSE_TERMS, (int)scores->shape.rank - 1);
}

// ---- Gradients ----

// sum(a * b) along the last axis, in which a zero of `a` hides anything.
static Node *chained_sum(Graph *graph, Node *a, Node *b) {
    return graph_reduce(graph, OP_SUM, graph_binary(graph, OP_CHAIN, a, b), last_axis(a));
}

// The gradient of a @ b for a, which is side 0, or for b. `other_name` is the other's bit in `finite_factors`.
static Node *factor_gradient(const Attention *attention, Node *a, Node *b, int side, int other_name, Node *dy) {
    Graph *graph = attention->graph;
    AttentionFactors factors = attention_factors(graph, a, b);
    Node *own = factors.sides[side], *other = factors.sides[1 - side];
    if (HAS_BIT(attention->node->attr.attention.finite_factors, other_name)) {
        Node *size = graph_unary(graph, OP_ABS, wide(graph, other));
        other = graph_only_where(graph, graph_binary_number(graph, OP_LT, size, INFINITY), other);
    }
    dy = graph_reshape(graph, as_factor(attention, dy), shape_insert(dy->shape, factors.depth_axis, dim_of(1)));
    AxisSet repeated = shape_long_axes(&dy->shape) & ~shape_long_axes(&own->shape);
    Node *sums = attention_contract(graph, side ? other : dy, side ? dy : other, repeated);
    return graph_reshape(graph, sums, (side ? b : a)->shape);
}

static Node *scores_gradient(const Attention *attention) {
    Graph *graph = attention->graph;
    Node *const *in = attention->in;
    Node *d =
        factor_gradient(attention, weights_of(attention), in[ATTENTION_VALUE], 0, ATTENTION_VALUE, in[ATTENTION_DY]);
    if (!attention_hides_nothing(in[ATTENTION_KEPT]))
        d = graph_binary(graph, OP_CHAIN, graph_only_where(graph, in[ATTENTION_KEPT], d), in[ATTENTION_KEPT_SCALE]);
    Node *probabilities = wide(graph, probabilities_of(attention));
    Node *centred = graph_binary(graph, OP_SUB, d, chained_sum(graph, d, probabilities));
    return graph_binary(graph, OP_CHAIN, centred, probabilities);
}

// That of query @ key.T.
static Node *product_gradient(const Attention *attention) {
    Graph *graph = attention->graph;
    Node *d = scores_gradient(attention), *mask = attention->in[ATTENTION_MASK];
    if (mask->type == TYPE_BOOL && !attention_hides_nothing(mask))
        d = graph_only_where(graph, mask, d);
    if (attention->node->attr.attention.is_causal)
        d = graph_only_where(graph, attention_causal_mask(graph, &d->shape), d);
    return graph_binary(graph, OP_CHAIN, d, scale_of(attention));
}

static Node *gradient(const Attention *attention) {
    Graph *graph = attention->graph;
    Node *const *in = attention->in;
    AttentionOperand wanted = attention->node->attr.index;
    if (wanted == ATTENTION_MASK)
        return scores_gradient(attention);
    if (wanted == ATTENTION_VALUE)
        return factor_gradient(attention, weights_of(attention), in[ATTENTION_VALUE], 1, ATTENTION_PROBABILITIES,
                               in[ATTENTION_DY]);
    Node *query = in[ATTENTION_QUERY], *columns = attention_transposed(graph, in[ATTENTION_KEY]);
    Node *d = product_gradient(attention);
    if (wanted == ATTENTION_QUERY)
        return factor_gradient(attention, query, columns, 0, ATTENTION_KEY, d);
    return attention_transposed(graph, factor_gradient(attention, query, columns, 1, ATTENTION_QUERY, d));
}

static Node *in_f32(const Attention *attention) {
    Graph *graph = attention->graph;
    Node *const *in = attention->in;
    switch (attention->node->op) {
    case OP_ATTENTION_LSE: return log_sum_exp(attention);
    case OP_ATTENTION: return attention_product(graph, weights_of(attention), in[ATTENTION_VALUE]);
    case OP_ATTENTION_DELTA: return chained_sum(graph, wide(graph, in[0]), wide(graph, in[1]));
    default: return gradient(attention);
    }
}

Node *take_attention_apart(Graph *graph, const Node *node, Node *const *in) {
    return graph_cast(graph, in_f32(&(Attention){graph, node, in}), node->type);
}
