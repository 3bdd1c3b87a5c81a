// Elementwise rules. None changes where NaN or infinity appears, so a float times zero stays; x + 0 may keep the sign
// of a zero that the sum would have dropped.
#include "ir/build.h"
#include "ir/rewrite.h"
#include "ir/scalar.h"
#include "passes/simplify/rules.h"

#include <math.h>

static bool is_constant(const Node *node) {
    return node->op == OP_CONSTANT;
}

static Node *fold(Graph *graph, const Node *node) {
    double operands[MAX_ELEMENTWISE_OPERANDS] = {0};
    for (int i = 0; i < node->operand_count; i++) {
        if (!is_constant(node->operands[i]))
            return NULL;
        operands[i] = node->operands[i]->attr.number;
    }
    if (node->op == OP_CHECK && operands[1] == 0)
        return NULL; // it must still fail when it runs
    double value = node->op == OP_CAST ? scalar_cast(node->type, node->operands[0]->type, operands[0])
                                       : scalar_apply(node->op, node->type, operands);
    bool inexact = node->type == TYPE_I64 && fabs(value) >= 0x1p53;
    return inexact ? NULL : graph_constant_like(graph, node, value);
}

// If every operand repeats along some axis, works on what is distinct and repeats the result.
static Node *hoist_above_broadcast(Graph *graph, const Node *node) {
    AxisSet varying = 0;
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        if (!is_constant(operand))
            varying |= shape_long_axes(&(operand->op == OP_BROADCAST ? operand->operands[0] : operand)->shape);
    }
    Node smaller = *node;
    smaller.shape = shape_only_along(node->shape, varying);
    if (shape_equal(&smaller.shape, &node->shape) || dim_is(shape_elements(&node->shape), 0))
        return NULL;
    Node *operands[MAX_ELEMENTWISE_OPERANDS];
    for (int i = 0; i < node->operand_count; i++) {
        Node *operand = node->operands[i];
        operands[i] = is_constant(operand) ? graph_constant(graph, operand->type, smaller.shape, operand->attr.number)
                                           : graph_broadcast(graph, operand->operands[0], smaller.shape);
    }
    return graph_broadcast(graph, graph_clone(graph, &smaller, operands), node->shape);
}

static Node *simplify_cast(Graph *graph, Type type, const Node *x) {
    if (x->op != OP_CAST)
        return NULL;
    Node *source = x->operands[0];
    if (type_is_narrow(type)) // which is made from an f32 alone
        return source->type == type ? source : NULL;
    // A narrower integer is reached by saturation from a float but by wrapping from an integer, so the route matters.
    bool any_route = type_is_float(type) || type == TYPE_BOOL || dlc_type_holds_all_of(type, source->type);
    return dlc_type_holds_all_of(x->type, source->type) && any_route ? graph_cast(graph, source, type) : NULL;
}

// The exponents for which PyTorch, too, leaves out the general routine.
static Node *simplify_power(Graph *graph, Node *x, double exponent) {
    if (exponent == 0)
        return graph_constant_like(graph, x, 1);
    if (exponent == 1)
        return x;
    if (exponent == 0.5)
        return graph_unary(graph, OP_SQRT, x);
    if (exponent == 2 || exponent == 3)
        return graph_binary(graph, OP_MUL, graph_binary_number(graph, OP_POW, x, exponent - 1), x);
    if (exponent == -0.5 || exponent == -1 || exponent == -2)
        return graph_binary(graph, OP_DIV, graph_constant_like(graph, x, 1),
                            graph_binary_number(graph, OP_POW, x, -exponent));
    return NULL;
}

// Whether 1 / number is exact, and far from the denormals that a kernel would flush.
static bool has_exact_inverse(double number) {
    int exponent = 0;
    return fabs(frexp(number, &exponent)) == 0.5 && exponent > -100 && exponent < 100;
}

static Node *simplify_with_number(Graph *graph, Op op, Node *x, Node *constant) {
    double number = constant->attr.number;
    switch (op) {
    case OP_ADD:
    case OP_SUB: return number == 0 ? x : NULL;
    case OP_MUL:
        if (number == -1)
            return graph_unary(graph, OP_NEG, x);
        if (number == 0) // a float may be infinite or NaN
            return type_is_float(x->type) ? NULL : constant;
        return number == 1 ? x : NULL;
    case OP_DIV: return has_exact_inverse(number) ? graph_binary_number(graph, OP_MUL, x, 1 / number) : NULL;
    case OP_POW: return simplify_power(graph, x, number);
    case OP_AND: return number != 0 ? x : constant;
    case OP_OR: return number != 0 ? constant : x;
    case OP_CHECK: return number != 0 ? x : NULL;
    default: return NULL;
    }
}

static bool commutes(Op op) {
    return op == OP_ADD || op == OP_MUL || op == OP_AND || op == OP_OR;
}

static Node *simplify_binary(Graph *graph, Op op, Node *a, Node *b) {
    if (is_constant(b))
        return simplify_with_number(graph, op, a, b);
    if (is_constant(a) && commutes(op))
        return graph_binary(graph, op, b, a);
    if ((op == OP_ADD || op == OP_SUB) && b->op == OP_NEG)
        return graph_binary(graph, op == OP_ADD ? OP_SUB : OP_ADD, a, b->operands[0]);
    return a == b && (op == OP_AND || op == OP_OR) ? a : NULL;
}

// Only a zero times something that is not finite needs the test.
static Node *simplify_chain(Graph *graph, Op op, Node *gradient, Node *other) {
    if (node_is_number(gradient, 0))
        return gradient;
    bool is_harmless = is_constant(other) && isfinite(other->attr.number) && other->attr.number != 0;
    if (!is_constant(gradient) && !is_harmless)
        return NULL;
    return graph_binary(graph, op == OP_CHAIN ? OP_MUL : OP_DIV, gradient, other);
}

static Node *simplify_select(Graph *graph, Node *condition, Node *if_true, Node *if_false) {
    if (is_constant(condition))
        return node_is_number(condition, 0) ? if_false : if_true;
    if (condition->op == OP_NOT)
        return graph_select(graph, condition->operands[0], if_false, if_true);
    return if_true == if_false ? if_true : NULL;
}

static Node *apply_identities(Graph *graph, const Node *node) {
    Node *const *in = node->operands;
    switch (node->op) {
    case OP_CAST: return simplify_cast(graph, node->type, in[0]);
    case OP_NEG:
    case OP_NOT: return in[0]->op == node->op ? in[0]->operands[0] : NULL;
    case OP_CHAIN:
    case OP_CHAIN_DIV: return simplify_chain(graph, node->op, in[0], in[1]);
    case OP_SELECT: return simplify_select(graph, in[0], in[1], in[2]);
    default: return node->operand_count == 2 ? simplify_binary(graph, node->op, in[0], in[1]) : NULL;
    }
}

Node *simplify_elementwise(Graph *graph, const Node *node) {
    Node *simpler = fold(graph, node);
    if (!simpler)
        simpler = apply_identities(graph, node);
    return simpler ? simpler : hoist_above_broadcast(graph, node);
}
