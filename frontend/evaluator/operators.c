#include "frontend/evaluator/operators.h"

#include "frontend/evaluator/slips.h"

#include <math.h>
#include <string.h>

enum { MAX_MULTIPLIED_POWER = 8 };

Value operator_unary(Evaluator *ev, Operator op, Value x) {
    if (op == OPERATOR_INVERT) {
        if (x.kind == VALUE_BOOL)
            return value_bool(!x.integer);
        if (tensor_type_of(x) != TYPE_BOOL)
            eval_fail(ev, "`~` takes a bool tensor, not %s", value_describe(ev, x));
        return tensor_value(ev, graph_unary(ev->graph, OP_NOT, x.tensor));
    }
    if (!value_is_numeric(x))
        eval_fail(ev, "`-` takes a tensor or a number, not %s", value_describe(ev, x));
    if (x.kind != VALUE_TENSOR)
        return operator_binary(ev, OPERATOR_MULTIPLY, x, value_int(-1));
    Node *widened = tensor_convert(ev, x, tensor_arithmetic_type(x.tensor->type, TYPE_I32));
    return tensor_value(ev, graph_unary(ev->graph, OP_NEG, widened));
}

static Node *multiplied_power(Graph *graph, Node *x, int64_t exponent) {
    if (exponent <= 1)
        return exponent ? x : graph_constant_like(graph, x, 1);
    Node *root = multiplied_power(graph, x, exponent / 2), *square = graph_binary(graph, OP_MUL, root, root);
    return exponent % 2 ? graph_binary(graph, OP_MUL, square, x) : square;
}

// x to a constant power without calling `pow`, or NULL.
static Node *cheap_power(Evaluator *ev, Node *x, Value exponent) {
    Graph *graph = ev->graph;
    if (x->type == TYPE_I32) {
        if (exponent.integer < 0)
            eval_fail(ev, "an i32 tensor has no negative powers; convert it with f32()");
        return multiplied_power(graph, x, exponent.integer);
    }
    double number = value_to_double(exponent), size = fabs(number);
    if (number == 0.5)
        return graph_unary(graph, OP_SQRT, x);
    if (number < 0 && (size == 0.5 || size == 1 || size == 2))
        return graph_binary(graph, OP_DIV, graph_constant_like(graph, x, 1), cheap_power(ev, x, value_float(size)));
    bool small = number >= 1 && number <= MAX_MULTIPLIED_POWER && number == floor(number);
    return small ? multiplied_power(graph, x, (int64_t)number) : NULL;
}

// i32 arithmetic wraps, so a term or a factor beyond its range may wrap first.
static Value wrapped(Evaluator *ev, Value value) {
    slips_see_number(ev, value, TYPE_I32);
    return value.kind == VALUE_INT ? value_int((int32_t)(uint32_t)value.integer) : value;
}

static Node *elementwise(Evaluator *ev, Operator op, Node *a, Node *b) {
    static const Op ops[] = {
        [OPERATOR_ADD] = OP_ADD,
        [OPERATOR_SUBTRACT] = OP_SUB,
        [OPERATOR_MULTIPLY] = OP_MUL,
        [OPERATOR_DIVIDE] = OP_DIV,
        [OPERATOR_FLOOR_DIVIDE] = OP_FLOORDIV,
        [OPERATOR_MODULO] = OP_MOD,
        [OPERATOR_POWER] = OP_POW,
        [OPERATOR_EQUAL] = OP_EQ,
        [OPERATOR_NOT_EQUAL] = OP_NE,
        [OPERATOR_LESS] = OP_LT,
        [OPERATOR_LESS_EQUAL] = OP_LE,
        [OPERATOR_GREATER] = OP_LT,
        [OPERATOR_BOTH] = OP_AND,
        [OPERATOR_GREATER_EQUAL] = OP_LE,
        [OPERATOR_EITHER] = OP_OR,
    };
    tensor_broadcast(ev, (Node *[]){a, b}, 2);
    bool swapped = op == OPERATOR_GREATER || op == OPERATOR_GREATER_EQUAL;
    return graph_binary(ev->graph, ops[op], swapped ? b : a, swapped ? a : b);
}

static Value tensor_binary(Evaluator *ev, Operator op, Value a, Value b) {
    Type type = op == OPERATOR_DIVIDE ? TYPE_F32 : tensor_arithmetic_type(tensor_type_of(a), tensor_type_of(b));
    if (type == TYPE_I32 && (op == OPERATOR_ADD || op == OPERATOR_SUBTRACT || op == OPERATOR_MULTIPLY)) {
        a = wrapped(ev, a);
        b = wrapped(ev, b);
    }
    Node *left = tensor_convert(ev, a, type);
    Node *power = op == OPERATOR_POWER && value_is_number(b) ? cheap_power(ev, left, b) : NULL;
    if (power)
        return tensor_value(ev, power);
    Node *right = tensor_convert(ev, b, type);
    if (op == OPERATOR_POWER && type == TYPE_I32)
        return eval_apply_library(ev, "_integer_power", (Value[]){tensor_value(ev, left), tensor_value(ev, right)}, 2);
    return tensor_value(ev, op == OPERATOR_MATMUL ? tensor_matmul(ev, left, right) : elementwise(ev, op, left, right));
}

static Value logic(Evaluator *ev, Operator op, Value a, Value b) {
    if (tensor_type_of(a) != TYPE_BOOL || tensor_type_of(b) != TYPE_BOOL)
        eval_fail(ev, "`%s` takes bool tensors, not %s and %s; a comparison beside it needs parentheses",
                  operator_spelling(op), value_describe(ev, a), value_describe(ev, b));
    if (a.kind == VALUE_BOOL && b.kind == VALUE_BOOL)
        return value_bool(op == OPERATOR_BOTH ? a.integer && b.integer : a.integer || b.integer);
    Node *left = tensor_convert(ev, a, TYPE_BOOL), *right = tensor_convert(ev, b, TYPE_BOOL);
    return tensor_value(ev, elementwise(ev, op, left, right));
}

static Value join_lists(Evaluator *ev, const List *a, const List *b) {
    Value *items = value_items(ev, a->count + b->count);
    for (int i = 0; i < a->count + b->count; i++)
        items[i] = i < a->count ? a->items[i] : b->items[i - a->count];
    return value_list(ev, items, a->count + b->count);
}

static Value repeat_list(Evaluator *ev, const List *list, int64_t times) {
    int64_t count = dim_constant(dim_times(dim_of(list->count), MAX(times, 0)));
    Value *items = value_items(ev, count);
    for (int i = 0; i < count; i++)
        items[i] = list->items[i % list->count];
    return value_list(ev, items, (int)count);
}

static Value sequence_binary(Evaluator *ev, Operator op, Value a, Value b) {
    bool tensor_with_list =
        (a.kind == VALUE_TENSOR && b.kind == VALUE_LIST) || (a.kind == VALUE_LIST && b.kind == VALUE_TENSOR);
    if ((op == OPERATOR_EQUAL || op == OPERATOR_NOT_EQUAL) && !tensor_with_list)
        return value_bool(value_equal(ev, a, b) == (op == OPERATOR_EQUAL));
    if (op == OPERATOR_ADD && a.kind == VALUE_LIST && b.kind == VALUE_LIST)
        return join_lists(ev, a.list, b.list);
    if (op == OPERATOR_MULTIPLY && a.kind == VALUE_LIST && b.kind == VALUE_INT)
        return repeat_list(ev, a.list, b.integer);
    if (op == OPERATOR_MULTIPLY && a.kind == VALUE_INT && b.kind == VALUE_LIST)
        return repeat_list(ev, b.list, a.integer);
    if (op == OPERATOR_ADD && a.kind == VALUE_STRING && b.kind == VALUE_STRING) {
        if (strlen(a.string) + strlen(b.string) > MAX_STRING_BYTES)
            eval_fail(ev, "a string may have %d bytes", MAX_STRING_BYTES);
        return value_string(arena_format(ev->arena, "%s%s", a.string, b.string));
    }
    eval_fail(ev, "`%s` does not apply to %s and %s%s", operator_spelling(op), value_describe(ev, a),
              value_describe(ev, b), tensor_with_list ? "; tensor() makes a tensor of a list" : "");
}

Value operator_binary(Evaluator *ev, Operator op, Value a, Value b) {
    if (op == OPERATOR_BOTH || op == OPERATOR_EITHER)
        return logic(ev, op, a, b);
    if (!value_is_numeric(a) || !value_is_numeric(b))
        return sequence_binary(ev, op, a, b);
    if (op == OPERATOR_MATMUL)
        return tensor_binary(ev, op, a, b);
    if (value_is_number(a) && value_is_number(b))
        return number_binary(ev, op, a, b);
    Value size;
    return size_binary(ev, op, a, b, &size) ? size : tensor_binary(ev, op, a, b);
}
