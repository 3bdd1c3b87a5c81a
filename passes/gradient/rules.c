#include "passes/gradient/rules.h"

#include "common/macros.h"
#include "ir/attention.h"
#include "ir/build.h"
#include "ir/op_cases.h"

#include <math.h>

// ---- Shorthand ----

static Node *mul(Graph *graph, Node *a, Node *b) {
    return graph_binary(graph, OP_MUL, a, b);
}

static Node *divide(Graph *graph, Node *a, Node *b) {
    return graph_binary(graph, OP_DIV, a, b);
}

// The chain rule's product and quotient, which are zero wherever the gradient is.
static Node *chain(Graph *graph, Node *gradient, Node *derivative) {
    return graph_binary(graph, OP_CHAIN, gradient, derivative);
}

static Node *chain_over(Graph *graph, Node *gradient, Node *divisor) {
    return graph_binary(graph, OP_CHAIN_DIV, gradient, divisor);
}

static Node *sub(Graph *graph, Node *a, Node *b) {
    return graph_binary(graph, OP_SUB, a, b);
}

static Node *neg(Graph *graph, Node *x) {
    return graph_unary(graph, OP_NEG, x);
}

static Node *one_minus(Graph *graph, Node *x) {
    return sub(graph, graph_constant_like(graph, x, 1), x);
}

static Node *except_where(Graph *graph, Node *condition, Node *x) {
    return graph_select(graph, condition, graph_constant_like(graph, x, 0), x);
}

static Node *sum(Graph *graph, Node *x, AxisSet axes) {
    return graph_reduce(graph, OP_SUM, x, axes);
}

static Node *mean(Graph *graph, Node *x, AxisSet axes) {
    return divide(graph, sum(graph, x, axes), graph_size(graph, x->type, shape_extent(&x->shape, axes)));
}

// ---- Elementwise ----

static Node *power_gradient(Graph *graph, Node *y, int operand, Node *dy) {
    Node *base = y->operands[0], *exponent = y->operands[1];
    if (operand == 0) {
        Node *lowered = graph_binary(graph, OP_POW, base, graph_binary_number(graph, OP_SUB, exponent, 1));
        Node *is_flat = graph_binary_number(graph, OP_EQ, exponent, 0);
        return except_where(graph, is_flat, chain(graph, dy, mul(graph, exponent, lowered)));
    }
    Node *zero = graph_constant_like(graph, y, 0);
    Node *is_flat =
        graph_binary(graph, OP_AND, graph_binary(graph, OP_EQ, base, zero), graph_binary(graph, OP_LE, zero, exponent));
    return chain(graph, dy, except_where(graph, is_flat, mul(graph, y, graph_unary(graph, OP_LOG, base))));
}

// For MAXIMUM and MINIMUM, where a tie gives each side half.
static Node *extreme_gradient(Graph *graph, Op op, Node *own, Node *other, Node *dy) {
    Node *loses = op == OP_MAXIMUM ? graph_binary(graph, OP_LT, own, other) : graph_binary(graph, OP_LT, other, own);
    Node *ties = graph_binary(graph, OP_EQ, own, other);
    return except_where(graph, loses, graph_select(graph, ties, graph_binary_number(graph, OP_MUL, dy, 0.5), dy));
}

static Node *elementwise_gradient(Graph *graph, Node *y, int operand, Node *dy) {
    Node *a = y->operands[0], *b = y->operand_count > 1 ? y->operands[1] : a;
    bool first = operand == 0;
    switch (y->op) {
    case OP_CAST: return graph_cast(graph, dy, a->type);
    case OP_COPY: return dy;
    case OP_NEG: return neg(graph, dy);
    case OP_ABS: return mul(graph, dy, graph_unary(graph, OP_SIGN, a));
    case OP_RELU: return except_where(graph, graph_binary_number(graph, OP_LE, y, 0), dy);
    case OP_EXP: return chain(graph, dy, y);
    case OP_EXPM1: return chain(graph, dy, graph_binary_number(graph, OP_ADD, y, 1));
    case OP_LOG: return chain_over(graph, dy, a);
    case OP_LOG1P: return chain_over(graph, dy, graph_binary_number(graph, OP_ADD, a, 1));
    case OP_SQRT: return chain_over(graph, dy, graph_binary_number(graph, OP_MUL, y, 2));
    case OP_SIN: return chain(graph, dy, graph_unary(graph, OP_COS, a));
    case OP_COS: return neg(graph, chain(graph, dy, graph_unary(graph, OP_SIN, a)));
    case OP_TANH: return chain(graph, dy, one_minus(graph, mul(graph, y, y)));
    case OP_SIGMOID: return chain(graph, chain(graph, dy, one_minus(graph, y)), y);
    case OP_ERF: {
        Node *bell = graph_unary(graph, OP_EXP, neg(graph, mul(graph, a, a)));
        return chain(graph, dy, graph_binary_number(graph, OP_MUL, bell, M_2_SQRTPI));
    }
    case OP_ADD:
    case OP_CHECK: return dy;
    case OP_SUB: return first ? dy : neg(graph, dy);
    case OP_MUL: return chain(graph, dy, first ? b : a);
    case OP_DIV: return first ? chain_over(graph, dy, b) : neg(graph, chain(graph, dy, divide(graph, y, b)));
    case OP_MOD: return first ? dy : neg(graph, chain(graph, dy, graph_binary(graph, OP_FLOORDIV, a, b)));
    case OP_POW: return power_gradient(graph, y, operand, dy);
    case OP_MAXIMUM:
    case OP_MINIMUM: return extreme_gradient(graph, y->op, first ? a : b, first ? b : a, dy);
    case OP_SELECT: return operand == 1 ? graph_only_where(graph, a, dy) : except_where(graph, a, dy);
#define OP CASE_UNLESS_ELEMENTWISE_GRADIENT
#include "ir/ops.def"
    case OP_COUNT: break;
    }
    INTERNAL_ERROR("%s has no gradient rule", op_name(y->op));
}

// ---- The rest ----

static Node *unpermute(Graph *graph, const Node *y, Node *dy) {
    int8_t inverse[MAX_RANK] = {0};
    for (int axis = 0; axis < y->shape.rank; axis++)
        inverse[y->attr.order[axis]] = (int8_t)axis;
    return graph_permute(graph, dy, inverse);
}

static Node *concat_gradient(Graph *graph, const Node *y, int operand, Node *dy) {
    int axis = y->attr.axis;
    Dim start = dim_of(0);
    for (int i = 0; i < operand; i++)
        start = dim_add(start, y->operands[i]->shape.dims[axis]);
    return graph_slice(graph, dy, axis, start, 1, y->operands[operand]->shape.dims[axis]);
}

// For MAX and MIN, where equal extremes share.
static Node *shared_gradient(Graph *graph, Node *y, Node *dy) {
    Node *wins = graph_binary(graph, OP_EQ, y->operands[0], y);
    return graph_only_where(graph, wins, divide(graph, dy, sum(graph, graph_cast(graph, wins, y->type), y->attr.axes)));
}

static Node *first_maximum_gradient(Graph *graph, const Node *y, Node *dy) {
    const Shape *shape = &y->operands[0]->shape;
    Node *position = graph_iota(graph, TYPE_I32, shape_extent(shape, y->attr.axes));
    position = graph_reshape(graph, position, shape_only_along(*shape, y->attr.axes));
    return graph_only_where(graph, graph_binary(graph, OP_EQ, position, y->operands[1]), dy);
}

static Node *scatter_gradient(Graph *graph, Node *y, int operand, Node *dy) {
    Node *base = y->operands[0], *index = y->operands[1], *x = y->operands[2];
    int axis = y->attr.axis;
    if (!y->attr.takes_maximum)
        return operand == 0 ? dy : graph_gather(graph, dy, index, axis);
    Node *base_wins = graph_binary(graph, OP_EQ, base, y);
    Node *x_wins = graph_binary(graph, OP_EQ, x, graph_gather(graph, y, index, axis));
    Node *winners = graph_scatter(graph, graph_cast(graph, base_wins, y->type), index,
                                  graph_cast(graph, x_wins, y->type), axis, false);
    Node *share = divide(graph, dy, winners);
    return operand == 0 ? graph_only_where(graph, base_wins, share)
                        : graph_only_where(graph, x_wins, graph_gather(graph, share, index, axis));
}

static Node *fold_gradient(Graph *graph, const Node *y, Node *dy) {
    const Shape *windows = &y->operands[0]->shape;
    int axis = y->attr.axis;
    Node *all =
        graph_window(graph, dy, axis, dim_constant(windows->dims[windows->rank - 1]), y->attr.step, y->attr.dilation);
    return graph_slice(graph, all, axis, dim_of(0), 1, windows->dims[axis]);
}

// Over rows, as in batch norm, one NaN spoils every row and the loss too, so testing for zeros would only cost time.
static Node *standardize_gradient(Graph *graph, Node *y, Node *dy) {
    AxisSet axes = y->attr.axes;
    Op times = dim_has_rows(shape_extent(&y->shape, axes)) ? OP_MUL : OP_CHAIN;
    Node *centred = sub(graph, dy, mean(graph, dy, axes));
    Node *along_y = graph_binary(graph, times, mean(graph, graph_binary(graph, times, dy, y), axes), y);
    return graph_binary(graph, times, sub(graph, centred, along_y), y->operands[2]);
}

// Each of the three convolutions is linear in both operands, and its gradients are the other two.
static Node *convolution_gradient(Graph *graph, const Node *y, int operand, Node *dy) {
    Node *other = y->operands[1 - operand];
    Shape shape = y->operands[operand]->shape;
    ConvGeometry conv = y->attr.conv;
    if (y->op == OP_CONV)
        return operand == 0 ? graph_conv_input(graph, dy, other, conv, shape)
                            : graph_conv_weight(graph, other, dy, conv, shape);
    if (y->op == OP_CONV_INPUT)
        return operand == 0 ? graph_conv(graph, dy, other, conv) : graph_conv_weight(graph, dy, other, conv, shape);
    return operand == 0 ? graph_conv_input(graph, other, dy, conv, shape) : graph_conv(graph, other, dy, conv);
}

// The axes along which the node repeats that operand.
static AxisSet repeated_axes(const Node *node, int operand) {
    return shape_long_axes(&node->shape) & ~shape_long_axes(&node->operands[operand]->shape);
}

static Node *attention_gradient(Graph *graph, const Node *y, AttentionOperand operand, Node *dy) {
    Node *x = y->operands[operand];
    if (operand == ATTENTION_KEPT_SCALE) { // the result is proportional to it
        Node *delta = graph_attention_gradient(graph, y, ATTENTION_VALUE, dy)->operands[ATTENTION_DELTA];
        return chain_over(graph, sum(graph, delta, shape_all_axes(&delta->shape)), x);
    }
    Node *gradient = graph_attention_gradient(graph, y, operand, dy);
    return sum(graph, gradient, shape_long_axes(&gradient->shape) & ~shape_long_axes(&x->shape));
}

Node *gradient_of_operand(Graph *graph, Node *y, int operand, Node *dy) {
    if (op_class(y->op) == CLASS_ELEMENTWISE)
        return elementwise_gradient(graph, y, operand, dy);
    Node *x = y->operands[operand];
    const Attributes *attr = &y->attr;
    int axis = attr->axis;
    switch (y->op) {
    case OP_RESHAPE: return graph_reshape(graph, dy, x->shape);
    case OP_PERMUTE: return unpermute(graph, y, dy);
    case OP_BROADCAST: return sum(graph, dy, repeated_axes(y, operand));
    case OP_SLICE: return graph_pad(graph, dy, axis, attr->start, attr->step, x->shape.dims[axis], 0);
    case OP_PAD: return graph_slice(graph, dy, axis, attr->start, attr->step, x->shape.dims[axis]);
    case OP_FLIP: return graph_flip(graph, dy, attr->axes);
    case OP_WINDOW: return graph_fold(graph, dy, axis, attr->step, attr->dilation, x->shape.dims[axis]);
    case OP_FOLD: return fold_gradient(graph, y, dy);
    case OP_LOOKUP: return graph_row_sums(graph, y->operands[1], dy, x->shape.dims[0]);
    case OP_ROW_SUMS: return graph_lookup(graph, dy, y->operands[0]);
    case OP_GATHER: return graph_scatter(graph, graph_constant_like(graph, x, 0), y->operands[1], dy, axis, false);
    case OP_SCATTER: return scatter_gradient(graph, y, operand, dy);
    case OP_SUM: return graph_broadcast(graph, dy, x->shape);
    case OP_MAX:
    case OP_MIN: return shared_gradient(graph, y, dy);
    case OP_MAX_AT: return first_maximum_gradient(graph, y, dy);
    case OP_CONTRACT: {
        Node *other = y->operands[1 - operand];
        return graph_contract(graph, operand ? other : dy, operand ? dy : other, repeated_axes(y, operand));
    }
    case OP_CONCAT: return concat_gradient(graph, y, operand, dy);
    case OP_CUMSUM: return graph_flip(graph, graph_cumsum(graph, graph_flip(graph, dy, BIT(axis)), axis), BIT(axis));
    case OP_SOFTMAX: return chain(graph, sub(graph, dy, sum(graph, chain(graph, dy, y), attr->axes)), y);
    case OP_LOG_SOFTMAX: return sub(graph, dy, chain(graph, sum(graph, dy, attr->axes), graph_unary(graph, OP_EXP, y)));
    case OP_ATTENTION: return attention_gradient(graph, y, operand, dy);
    case OP_STANDARDIZE: return standardize_gradient(graph, y, dy);
    case OP_CONV:
    case OP_CONV_INPUT:
    case OP_CONV_WEIGHT: return convolution_gradient(graph, y, operand, dy);
    case OP_SCAN_LAST: // a loop is reversed whole: see reverse_scan.c
    case OP_SCAN_STACK:
#define OP CASE_UNLESS_OTHER_GRADIENT
#include "ir/ops.def"
    case OP_COUNT: break;
    }
    INTERNAL_ERROR("%s has no gradient rule", op_name(y->op));
}
