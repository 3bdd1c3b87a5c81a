// Takes arguments apart, with the messages for those that are not what was expected.
#include "frontend/evaluator/tensor.h"

#include <inttypes.h>
#include <string.h>

void expect_failed(Evaluator *ev, Argument argument, const char *wanted) {
    const char *quote = strchr(argument.label, ' ') ? "" : "`"; // a label is a name or a phrase
    eval_fail(ev, "%s%s%s must be %s, not %s", quote, argument.label, quote, wanted,
              value_describe(ev, argument.value));
}

static Value expect_kind(Evaluator *ev, Argument argument, ValueKind kind, const char *wanted) {
    if (argument.value.kind == kind)
        return argument.value;
    bool run_time = argument.value.kind == VALUE_TENSOR || argument.value.kind == VALUE_SIZE;
    if (run_time && (kind == VALUE_BOOL || kind == VALUE_INT || kind == VALUE_FLOAT))
        wanted = arena_format(ev->arena, "%s at compile time", wanted);
    expect_failed(ev, argument, wanted);
}

bool expect_bool(Evaluator *ev, Argument argument) {
    return expect_kind(ev, argument, VALUE_BOOL, "true or false").integer;
}

int64_t expect_int(Evaluator *ev, Argument argument) {
    return expect_kind(ev, argument, VALUE_INT, "an integer").integer;
}

int64_t expect_int_in(Evaluator *ev, Argument argument, int64_t least, int64_t most) {
    int64_t integer = expect_int(ev, argument);
    if (integer < least || integer > most)
        expect_failed(ev, argument, arena_format(ev->arena, "from %" PRId64 " to %" PRId64, least, most));
    return integer;
}

double expect_number(Evaluator *ev, Argument argument) {
    if (value_is_number(argument.value))
        return value_to_double(argument.value);
    return expect_kind(ev, argument, VALUE_FLOAT, "a number").real;
}

const char *expect_string(Evaluator *ev, Argument argument) {
    return expect_kind(ev, argument, VALUE_STRING, "a string").string;
}

const List *expect_list(Evaluator *ev, Argument argument) {
    return expect_kind(ev, argument, VALUE_LIST, "a list").list;
}

Node *expect_tensor(Evaluator *ev, Argument argument) {
    return expect_kind(ev, argument, VALUE_TENSOR, "a tensor").tensor;
}

Dim expect_dim(Evaluator *ev, Argument argument) {
    if (!value_is_dim(argument.value))
        expect_failed(ev, argument,
                      argument.value.kind == VALUE_TENSOR ? "a constant, or a size such as 2 * batch or length - 1"
                                                          : "an integer");
    Dim dim = value_to_dim(argument.value);
    // Past every limit still, but safe to add.
    return dim_with_multiple(dim, MAX(MIN(dim_multiple(dim), INT64_MAX / 8), -INT64_MAX / 8));
}

Shape expect_shape(Evaluator *ev, Argument argument) {
    const List *list = expect_kind(ev, argument, VALUE_LIST, "a list of sizes").list;
    tensor_check_rank(ev, list->count);
    Shape shape = {.rank = list->count};
    for (int axis = 0; axis < list->count; axis++)
        shape.dims[axis] = expect_dim(ev, (Argument){list->items[axis], "a size"});
    tensor_check_shape(ev, &shape);
    return shape;
}

int expect_axis(Evaluator *ev, Argument argument, const Node *x, int64_t rank) {
    int64_t axis = expect_int(ev, argument);
    if (axis < -rank || axis >= rank)
        eval_fail(ev, "axis %" PRId64 " is out of range for %s", axis, tensor_text(ev, x));
    return (int)(axis < 0 ? axis + rank : axis);
}

AxisSet expect_axes(Evaluator *ev, Argument argument, const Node *x) {
    const List *given = value_as_list(ev, argument.value);
    if (!given->count)
        return shape_all_axes(&x->shape);
    AxisSet axes = 0;
    int64_t rank = MAX(x->shape.rank, 1); // as in PyTorch, a scalar has an axis to name
    for (int i = 0; i < given->count; i++) {
        int axis = expect_axis(ev, (Argument){given->items[i], argument.label}, x, rank);
        if (HAS_BIT(axes, axis))
            eval_fail(ev, "%s names axis %d twice", value_describe(ev, argument.value), axis);
        axes |= BIT(axis);
    }
    return axes & shape_all_axes(&x->shape);
}

Node *expect_numeric(Evaluator *ev, Argument argument) {
    if (!value_is_numeric(argument.value))
        expect_failed(ev, argument, "a tensor or a number");
    return tensor_convert(ev, argument.value, tensor_type_of(argument.value));
}

Node *expect_convertible(Evaluator *ev, Argument argument, Type type) {
    if (argument.value.kind == VALUE_LIST)
        argument.value = eval_apply_library(ev, "tensor", &argument.value, 1);
    if (!value_is_numeric(argument.value))
        expect_failed(ev, argument, "a tensor or a number");
    return tensor_convert(ev, argument.value, type);
}

Node *expect_indices(Evaluator *ev, Argument argument) {
    Type type = tensor_type_of(argument.value);
    if (argument.value.kind != VALUE_TENSOR || (type != TYPE_I32 && type != TYPE_U8))
        expect_failed(ev, argument, "an i32 tensor");
    return tensor_convert(ev, argument.value, TYPE_I32);
}
