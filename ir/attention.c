#include "ir/attention.h"

#include "common/macros.h"
#include "ir/build.h"

#include <math.h>
#include <string.h>

bool op_is_attention(Op op) {
    return op == OP_ATTENTION_LSE || op == OP_ATTENTION || op == OP_ATTENTION_DELTA || op == OP_ATTENTION_GRADIENT;
}

bool attention_hides_nothing(const Node *mask) {
    const Node *base = view_base(mask);
    return base->op == OP_CONSTANT && base->type == TYPE_BOOL && base->attr.number != 0;
}

// ---- Shapes ----

static int last_axis(const Shape *shape) {
    return (int)shape->rank - 1;
}

static Dim row_count(const Node *x) {
    return x->shape.dims[x->shape.rank - 2];
}

static Dim column_count(const Node *x) {
    return x->shape.dims[x->shape.rank - 1];
}

static Shape with_columns(Shape shape, Dim count) {
    return shape_with(shape, last_axis(&shape), count);
}

static Shape with_matrix(Shape shape, Dim rows, Dim columns) {
    return shape_with(with_columns(shape, columns), last_axis(&shape) - 1, rows);
}

// False if their leading axes do not broadcast.
static bool find_scores_shape(const Node *query, const Node *key, Shape *scores) {
    Shape rows = with_matrix(query->shape, row_count(query), dim_of(1));
    Shape columns = with_matrix(key->shape, dim_of(1), row_count(key));
    return shape_broadcast(&rows, &columns, scores);
}

Shape attention_scores_shape(const Node *query, const Node *key) {
    Shape scores;
    ENSURE(find_scores_shape(query, key, &scores));
    return scores;
}

static Shape result_shape(Op op, Node *const *in, AttentionOperand differentiated) {
    Shape scores = attention_scores_shape(in[ATTENTION_QUERY], in[ATTENTION_KEY]);
    if (op == OP_ATTENTION_GRADIENT)
        return differentiated == ATTENTION_MASK ? scores : in[differentiated]->shape;
    if (op == OP_ATTENTION)
        return with_columns(scores, column_count(in[ATTENTION_VALUE]));
    return with_columns(scores, dim_of(op == OP_ATTENTION_LSE ? LSE_TERMS : 1));
}

static bool broadcasts_to(Shape part, const Shape *whole) {
    Shape both;
    return part.rank == whole->rank && shape_broadcast(&part, whole, &both) && shape_equal(&both, whole);
}

static bool is_like(const Node *x, Type type, Shape shape) {
    return x->type == type && shape_equal(&x->shape, &shape);
}

static const char *inputs_flaw(Node *const *in) {
    const Node *query = in[ATTENTION_QUERY], *key = in[ATTENTION_KEY], *value = in[ATTENTION_VALUE];
    const Node *mask = in[ATTENTION_MASK], *kept = in[ATTENTION_KEPT], *kept_scale = in[ATTENTION_KEPT_SCALE];
    Shape scores;
    if (query->shape.rank < 2 || key->shape.rank != query->shape.rank || value->shape.rank != query->shape.rank)
        return "the ranks differ";
    if (!find_scores_shape(query, key, &scores) || !dim_equal(column_count(query), column_count(key)) ||
        !dim_equal(row_count(key), row_count(value)) ||
        !broadcasts_to(with_matrix(value->shape, dim_of(1), dim_of(1)), &scores))
        return "the query, the key and the value do not fit";
    if (!broadcasts_to(mask->shape, &scores) || !broadcasts_to(kept->shape, &scores))
        return "a mask does not broadcast to the scores";
    bool types_fit = type_is_float(query->type) && key->type == query->type && value->type == query->type &&
                     (mask->type == TYPE_BOOL || type_is_float(mask->type)) && kept->type == TYPE_BOOL;
    bool scale_fits = is_like(kept_scale, TYPE_F32, shape_only_along(scores, 0));
    return types_fit && scale_fits ? NULL : "an operand has the wrong type";
}

const char *attention_flaw(const Node *node) {
    Node *const *in = node->operands;
    if (node->op == OP_ATTENTION_DELTA) {
        bool fits =
            is_like(node, TYPE_F32, with_columns(in[0]->shape, dim_of(1))) && is_like(in[1], in[0]->type, in[0]->shape);
        return fits ? NULL : "the shapes do not fit";
    }
    const char *flaw = inputs_flaw(in);
    if (flaw)
        return flaw;
    Type type = node->op == OP_ATTENTION_LSE ? TYPE_F32 : node->type;
    bool fits = is_like(node, type, result_shape(node->op, in, node->attr.index));
    if (node->op != OP_ATTENTION_LSE)
        fits &=
            type_is_float(node->type) && is_like(in[ATTENTION_LSE], TYPE_F32, result_shape(OP_ATTENTION_LSE, in, 0));
    if (node->op == OP_ATTENTION_GRADIENT)
        fits &= is_like(in[ATTENTION_DY], in[ATTENTION_QUERY]->type, result_shape(OP_ATTENTION, in, 0)) &&
                is_like(in[ATTENTION_DELTA], TYPE_F32, result_shape(OP_ATTENTION_DELTA, in, 0));
    return fits ? NULL : "the shapes do not fit";
}

// ---- Making the ops ----

static Node *make(Graph *graph, Op op, Type type, Shape shape, Attributes attr, Node *const *operands) {
    Node proposed = {.op = op,
                     .type = type,
                     .operand_count = op_operand_count(op),
                     .operands = (Node **)operands,
                     .shape = shape,
                     .attr = attr};
    return graph_add(graph, &proposed);
}

Node *graph_attention(Graph *graph, Node *const *inputs, Attributes attr) {
    Node *in[ATTENTION_OPERAND_COUNT];
    memcpy((void *)in, (const void *)inputs, sizeof(Node *) * ATTENTION_INPUT_COUNT);
    in[ATTENTION_LSE] = make(graph, OP_ATTENTION_LSE, TYPE_F32, result_shape(OP_ATTENTION_LSE, in, 0), attr, in);
    return make(graph, OP_ATTENTION, in[ATTENTION_VALUE]->type, result_shape(OP_ATTENTION, in, 0), attr, in);
}

Node *graph_attention_gradient(Graph *graph, const Node *attention, AttentionOperand operand, Node *dy) {
    Attributes attr = attention->attr;
    attr.attention.finite_factors = 0; // `attention` may be a stand-in that differs in this from the graph's node
    Node *result = make(graph, OP_ATTENTION, attention->type, attention->shape, attr, attention->operands);

    Node *in[ATTENTION_OPERAND_COUNT];
    memcpy((void *)in, (const void *)attention->operands, sizeof(Node *) * (size_t)attention->operand_count);
    in[ATTENTION_DY] = dy;
    in[ATTENTION_DELTA] = make(graph, OP_ATTENTION_DELTA, TYPE_F32, result_shape(OP_ATTENTION_DELTA, in, 0),
                               (Attributes){0}, (Node *[]){dy, result});
    attr = attention->attr;
    attr.index = (int32_t)operand;
    return make(graph, OP_ATTENTION_GRADIENT, in[operand]->type, result_shape(OP_ATTENTION_GRADIENT, in, operand), attr,
                in);
}

// ---- In simpler ops ----

Node *attention_contract(Graph *graph, Node *a, Node *b, AxisSet axes) {
    AxisSet of_both = shape_long_axes(&a->shape) & shape_long_axes(&b->shape);
    if (!axes || (axes & ~of_both)) // so there is arithmetic outside a product
        return graph_contract(graph, graph_cast(graph, a, TYPE_F32), graph_cast(graph, b, TYPE_F32), axes);
    Node product = *graph_contract(graph, a, b, axes);
    product.type = TYPE_F32;
    return graph_add(graph, &product);
}

AttentionFactors attention_factors(Graph *graph, Node *a, Node *b) {
    int rank = (int)MAX(a->shape.rank, b->shape.rank);
    Shape left = shape_insert(a->shape, (int)a->shape.rank, dim_of(1));
    Shape right = shape_insert(b->shape, (int)b->shape.rank - 2, dim_of(1));
    while (left.rank <= rank)
        left = shape_insert(left, 0, dim_of(1));
    while (right.rank <= rank)
        right = shape_insert(right, 0, dim_of(1));
    return (AttentionFactors){{graph_reshape(graph, a, left), graph_reshape(graph, b, right)}, rank - 1};
}

Node *attention_product(Graph *graph, Node *a, Node *b) {
    AttentionFactors factors = attention_factors(graph, a, b);
    AxisSet depth = BIT(factors.depth_axis);
    Node *sums = attention_contract(graph, factors.sides[0], factors.sides[1], depth);
    return graph_reshape(graph, sums, shape_remove(sums->shape, depth));
}

Node *attention_transposed(Graph *graph, Node *x) {
    return graph_move_axis(graph, x, last_axis(&x->shape), last_axis(&x->shape) - 1);
}

Node *attention_causal_mask(Graph *graph, const Shape *scores) {
    Dim queries = scores->dims[scores->rank - 2], keys = scores->dims[scores->rank - 1];
    Node *key = graph_iota(graph, TYPE_I32, keys);
    Node *query = graph_reshape(graph, graph_iota(graph, TYPE_I32, queries), SHAPE(queries, dim_of(1)));
    return graph_binary_number(graph, OP_LE, graph_binary(graph, OP_SUB, key, query), 0);
}

static Node *hide(Graph *graph, Node *visible, Node *scores) {
    return graph_select(graph, visible, scores, graph_constant_like(graph, scores, -INFINITY));
}

Node *attention_scores(Graph *graph, Node *const *inputs, Node *scale, bool is_causal) {
    Node *mask = inputs[ATTENTION_MASK];
    Node *scores =
        attention_product(graph, inputs[ATTENTION_QUERY], attention_transposed(graph, inputs[ATTENTION_KEY]));
    scores = graph_binary(graph, OP_MUL, scores, scale);
    if (is_causal)
        scores = hide(graph, attention_causal_mask(graph, &scores->shape), scores);
    if (mask->type != TYPE_BOOL)
        return graph_binary(graph, OP_ADD, scores, graph_cast(graph, mask, TYPE_F32));
    return attention_hides_nothing(mask) ? scores : hide(graph, mask, scores);
}

Node *attention_weights(Graph *graph, Node *const *inputs, Node *probabilities) {
    if (attention_hides_nothing(inputs[ATTENTION_KEPT]))
        return probabilities;
    Node *scaled =
        graph_binary(graph, OP_MUL, graph_cast(graph, probabilities, TYPE_F32), inputs[ATTENTION_KEPT_SCALE]);
    Node *weights = graph_only_where(graph, inputs[ATTENTION_KEPT], scaled);
    return graph_cast(graph, weights, probabilities->type);
}
