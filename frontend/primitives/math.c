// Primitives that compute: elementwise, along axes, and checks at run time.
#include "frontend/evaluator/operators.h"
#include "frontend/primitives/primitive.h"
#include "ir/scalar.h"

// _cast(x, type)
PRIMITIVE(cast) {
    Type type = TYPE_F32;
    ENSURE(tensor_type_named(expect_string(ev, args[1]), &type));
    return tensor_value(ev, expect_convertible(ev, args[0], type));
}

static Value number_unary(Evaluator *ev, Op op, Value x, bool keeps_integers) {
    double number = value_to_double(x);
    if (x.kind == VALUE_FLOAT || !keeps_integers)
        return value_float(scalar_apply(op, TYPE_F64, (double[]){number, 0, 0}));
    int sign = (number > 0) - (number < 0);
    if (op == OP_SIGN)
        return value_int(sign);
    return number_binary(ev, OPERATOR_MULTIPLY, x, value_int(op == OP_RELU ? sign > 0 : sign));
}

// _unary(op, x): a number gives a number.
PRIMITIVE(unary) {
    Op op = primitive_op(ev, args[0]);
    bool keeps_integers = op == OP_ABS || op == OP_SIGN || op == OP_RELU;
    if (value_is_number(args[1].value))
        return number_unary(ev, op, args[1].value, keeps_integers);
    Node *x = expect_numeric(ev, args[1]);
    x = graph_cast(ev->graph, x, keeps_integers ? tensor_arithmetic_type(x->type, TYPE_I32) : TYPE_F32);
    return tensor_value(ev, graph_unary(ev->graph, op, x));
}

// The type of two operands, which must be numbers or tensors.
static Type common_type(Evaluator *ev, Argument a, Argument b) {
    if (!value_is_numeric(a.value) || !value_is_numeric(b.value))
        expect_failed(ev, value_is_numeric(a.value) ? b : a, "a tensor or a number");
    return tensor_common_type(tensor_type_of(a.value), tensor_type_of(b.value));
}

// _extreme(op, a, b), for "maximum" or "minimum". Two numbers give a number.
PRIMITIVE(extreme) {
    Op op = primitive_op(ev, args[0]);
    Value a = args[1].value, b = args[2].value;
    Type type = tensor_arithmetic_type(common_type(ev, args[1], args[2]), TYPE_I32);
    if (value_is_number(a) && value_is_number(b)) {
        if (type == TYPE_F32)
            return value_float(scalar_apply(op, TYPE_F64, (double[]){value_to_double(a), value_to_double(b), 0}));
        return value_int((a.integer > b.integer) == (op == OP_MAXIMUM) ? a.integer : b.integer);
    }
    Value greater;
    if (size_binary(ev, OPERATOR_GREATER_EQUAL, a, b, &greater))
        return (greater.integer != 0) == (op == OP_MAXIMUM) ? a : b;
    Node *operands[] = {tensor_convert(ev, a, type), tensor_convert(ev, b, type)};
    tensor_broadcast(ev, operands, 2);
    return tensor_value(ev, graph_binary(ev->graph, op, operands[0], operands[1]));
}

static Node *expect_condition(Evaluator *ev, Argument argument) {
    if (tensor_type_of(argument.value) != TYPE_BOOL)
        expect_failed(ev, argument, "a bool tensor");
    return expect_numeric(ev, argument);
}

// _where(condition, a, b)
PRIMITIVE(where) {
    Type type = common_type(ev, args[1], args[2]);
    Node *operands[] = {expect_condition(ev, args[0]), tensor_convert(ev, args[1].value, type),
                        tensor_convert(ev, args[2].value, type)};
    tensor_broadcast(ev, operands, 3);
    return tensor_value(ev, graph_select(ev->graph, operands[0], operands[1], operands[2]));
}

// _detach(x)
PRIMITIVE(detach) {
    Node *x = expect_numeric(ev, args[0]);
    return tensor_value(ev, x->type == TYPE_F32 ? graph_unary(ev->graph, OP_DETACH, x) : x);
}

static Node *expect_widened(Evaluator *ev, Argument argument) {
    Node *x = expect_tensor(ev, argument);
    return graph_cast(ev->graph, x, tensor_arithmetic_type(x->type, TYPE_I32));
}

static Value finish_reduction(Evaluator *ev, Node *reduced, AxisSet axes, Argument keepdim) {
    bool keep = expect_bool(ev, keepdim);
    return tensor_value(ev, keep ? reduced : graph_reshape(ev->graph, reduced, shape_remove(reduced->shape, axes)));
}

// _reduce(op, x, dim, keepdim). With "max_at", the first of equal maxima takes the gradient.
PRIMITIVE(reduce) {
    Op op = primitive_op(ev, args[0]);
    Node *x = expect_widened(ev, args[1]);
    AxisSet axes = expect_axes(ev, args[2], x);
    bool is_position = op == OP_ARGMAX || op == OP_ARGMIN;
    if (is_position && dim_at(shape_extent(&x->shape, axes), 1) > INT32_MAX)
        eval_fail(ev, "the positions in %s do not fit in i32", tensor_text(ev, x));
    if (op == OP_MAX_AT && x->type == TYPE_F32)
        return finish_reduction(ev, graph_max_first(ev->graph, x, axes), axes, args[3]);
    return finish_reduction(ev, graph_reduce(ev->graph, op == OP_MAX_AT ? OP_MAX : op, x, axes), axes, args[3]);
}

// _extent(x, dim): how many elements a reduction over `dim` takes together.
PRIMITIVE(extent) {
    Node *x = expect_tensor(ev, args[0]);
    return value_dim(shape_extent(&x->shape, expect_axes(ev, args[1], x)));
}

// _cumsum(x, dim)
PRIMITIVE(cumsum) {
    Node *x = expect_widened(ev, args[0]);
    return tensor_value(ev, graph_cumsum(ev->graph, x, expect_axis(ev, args[1], x, x->shape.rank)));
}

// _argsort(x, dim, descending)
PRIMITIVE(argsort) {
    Node *x = expect_widened(ev, args[0]);
    int axis = expect_axis(ev, args[1], x, x->shape.rank);
    return tensor_value(ev, graph_argsort(ev->graph, x, axis, expect_bool(ev, args[2])));
}

// _softmax(op, x, dim, zero_if_all_masked)
PRIMITIVE(softmax) {
    Node *x = expect_tensor(ev, args[1]);
    AxisSet axes = BIT(expect_axis(ev, args[2], x, x->shape.rank));
    Node *real = graph_cast(ev->graph, x, TYPE_F32);
    return tensor_value(ev, graph_softmax(ev->graph, primitive_op(ev, args[0]), real, axes, expect_bool(ev, args[3])));
}

// _check(x, ok, before, after): x, and where it is not ok, a fault that reads "<before> <x> <after>".
PRIMITIVE(check) {
    Node *x = expect_numeric(ev, args[0]), *ok = expect_condition(ev, args[1]);
    tensor_broadcast(ev, (Node *[]){x, ok}, 2);
    Site site = {ev->graph->origin.at, DLC_FAULT_VALUE, eval_intern(ev, expect_string(ev, args[2])),
                 eval_intern(ev, expect_string(ev, args[3]))};
    return tensor_value(ev, graph_check(ev->graph, x, ok, model_add_site(ev->model, site)));
}

// _check_index(indices, size, what, range)
PRIMITIVE(check_index) {
    Shape range = SHAPE(expect_dim(ev, args[1]));
    tensor_check_shape(ev, &range);
    return tensor_value(ev, tensor_check_indices(ev, expect_indices(ev, args[0]), range.dims[0],
                                                 expect_string(ev, args[2]), expect_string(ev, args[3])));
}

const Primitive math_primitives[] = {
    {"_cast", 2, cast},
    {"_unary", 2, unary},
    {"_extreme", 3, extreme},
    {"_where", 3, where},
    {"_detach", 1, detach},
    {"_reduce", 4, reduce},
    {"_extent", 2, extent},
    {"_cumsum", 2, cumsum},
    {"_argsort", 3, argsort},
    {"_softmax", 4, softmax},
    {"_check", 4, check},
    {"_check_index", 4, check_index},
    {0},
};
