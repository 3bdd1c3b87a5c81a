// The primitives behind scaled_dot_product_attention: see ir/attention.h.
#include "ir/attention.h"
#include "common/macros.h"
#include "frontend/primitives/primitive.h"
#include "ir/build.h"

enum { MOST_SCORES_KEPT_IN_LOOP = 512 * 512 }; // for each head

// The shape of a @ b, or of a @ b.T.
static Shape product_shape(Evaluator *ev, const Node *a, const Node *b, bool transposes) {
    int last = (int)b->shape.rank - 1;
    Shape rows = shape_reduced(a->shape, BIT(a->shape.rank - 1)), shape;
    Shape columns = shape_with(shape_reduced(b->shape, BIT(last - 1)), last, b->shape.dims[last - transposes]);
    if (!shape_broadcast(&rows, &columns, &shape))
        eval_fail(ev, "the leading axes of %s and %s do not broadcast", tensor_text(ev, a), tensor_text(ev, b));
    tensor_check_shape(ev, &shape);
    return shape;
}

// _blank_scores(query, key): zeros with the shape of the scores, for the library to check masks against.
PRIMITIVE(blank_scores) {
    Shape shape = product_shape(ev, expect_tensor(ev, args[0]), expect_tensor(ev, args[1]), true);
    return tensor_value(ev, graph_constant(ev->graph, TYPE_F32, shape, 0));
}

static Node *with_rank(Graph *graph, Node *x, int64_t rank) {
    Shape shape = x->shape;
    while (shape.rank < rank)
        shape = shape_insert(shape, 0, dim_of(1));
    return x->op == OP_CONSTANT ? graph_constant(graph, x->type, shape, x->attr.number)
                                : graph_reshape(graph, x, shape);
}

// Whether the op can say it, and leaves rows as far apart as plain ops would.
static bool fits_op(const Shape *scores, const Shape *result, const Node *scale, bool is_causal) {
    int last = (int)scores->rank - 1;
    Shape of_scores = shape_reduced(*scores, BIT(last)), of_result = shape_reduced(*result, BIT(result->rank - 1));
    bool ties_rows =
        (is_causal && dim_has_rows(scores->dims[last - 1])) || dim_has_rows(result->dims[result->rank - 1]);
    return scale->op == OP_CONSTANT && !scale->shape.rank && shape_equal(&of_scores, &of_result) && !ties_rows;
}

// One query's scores are smaller than its keys. A loop's gradient cannot find the probabilities of its forward steps,
// so there a target that takes the op apart computes them twice.
static bool scores_are_worth_sparing(const Evaluator *ev, const Shape *scores) {
    Dim queries = scores->dims[scores->rank - 2], keys = scores->dims[scores->rank - 1];
    return !dim_is(queries, 1) && (!ev->scan_depth || dim_at(dim_mul(queries, keys), 1) > MOST_SCORES_KEPT_IN_LOOP);
}

// _attention([query, key, value, mask, kept, kept_scale], scale, is_causal, zero_if_all_masked)
PRIMITIVE(attention) {
    Graph *graph = ev->graph;
    const List *given = expect_list(ev, args[0]);
    Node *in[ATTENTION_INPUT_COUNT];
    for (int i = 0; i < ATTENTION_INPUT_COUNT; i++)
        in[i] = expect_numeric(ev, (Argument){given->items[i], args[0].label});
    Node *scale = expect_convertible(ev, args[1], TYPE_F32);
    bool is_causal = expect_bool(ev, args[2]), zero_if_all_masked = expect_bool(ev, args[3]);

    Shape scores = product_shape(ev, in[ATTENTION_QUERY], in[ATTENTION_KEY], true);
    Node *blank = graph_binary(graph, OP_MUL, graph_constant(graph, TYPE_F32, scores, 0), scale);
    Shape result = product_shape(ev, blank, in[ATTENTION_VALUE], false);
    if (!fits_op(&scores, &result, scale, is_causal) || !scores_are_worth_sparing(ev, &scores)) {
        Node *x = attention_scores(graph, in, scale, is_causal);
        x = graph_softmax(graph, OP_SOFTMAX, x, BIT(x->shape.rank - 1), zero_if_all_masked);
        return tensor_value(ev, attention_product(graph, attention_weights(graph, in, x), in[ATTENTION_VALUE]));
    }
    for (int i = 0; i < ATTENTION_INPUT_COUNT; i++)
        in[i] = with_rank(graph, in[i], scores.rank);
    Attributes attr = {.number = scale->attr.number, .masked = zero_if_all_masked, .attention.is_causal = is_causal};
    return tensor_value(ev, graph_attention(graph, in, attr));
}

const Primitive attention_primitives[] = {
    {"_blank_scores", 2, blank_scores},
    {"_attention", 4, attention},
    {0},
};
