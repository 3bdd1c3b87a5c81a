// Primitives for compile-time values, and for making tensors of them.
#include "frontend/primitives/primitive.h"
#include "ir/scalar.h"

#include <math.h>

static const char *kind_name(Value value) {
    switch (value.kind) {
    case VALUE_NONE: return "none";
    case VALUE_BOOL: return "truth";
    case VALUE_INT: return "int";
    case VALUE_FLOAT: return "float";
    case VALUE_SIZE: return "size";
    case VALUE_STRING: return "string";
    case VALUE_LIST: return "list";
    case VALUE_TENSOR: return type_name(value.tensor->type);
    case VALUE_FUNCTION:
    case VALUE_PRIMITIVE: return "function";
    case VALUE_INSTANCE: return "instance";
    case VALUE_METRIC: return "metric";
    }
    INTERNAL_ERROR("a value has the kind %d", value.kind);
}

// _kind(x): a tensor's type, or the word for any other value.
PRIMITIVE(kind_of) {
    return value_string(kind_name(args[0].value));
}

// _is_callable(x)
PRIMITIVE(is_callable) {
    return value_bool(value_is_callable(ev, args[0].value));
}

// _is_tensor(x)
PRIMITIVE(is_tensor) {
    return value_bool(args[0].value.kind == VALUE_TENSOR);
}

// _require(x, ok, wanted) gives x, or fails with "`x` must be <wanted>".
PRIMITIVE(require) {
    if (!expect_bool(ev, args[1]))
        expect_failed(ev, args[0], expect_string(ev, args[2]));
    return args[0].value;
}

// _choice(x, choices) gives x, which must be one of them.
PRIMITIVE(choice) {
    const List *choices = expect_list(ev, args[1]);
    Text wanted = {.arena = ev->arena};
    for (int i = 0; i < choices->count; i++) {
        if (value_equal(ev, args[0].value, choices->items[i]))
            return args[0].value;
        const char *separator = i + 1 < choices->count ? ", " : " or ";
        text_printf(&wanted, "%s%s", i ? separator : "", value_describe(ev, choices->items[i]));
    }
    expect_failed(ev, args[0], text_string(&wanted));
}

// _at_least(x, least) gives x, which must be an integer.
PRIMITIVE(at_least) {
    int64_t least = expect_int(ev, args[1]);
    if (expect_int(ev, args[0]) < least)
        expect_failed(ev, args[0], arena_format(ev->arena, "at least %d", (int)least));
    return value_int(expect_int_in(ev, args[0], least, INT32_MAX));
}

// _range(start, stop, step)
PRIMITIVE(range) {
    int64_t start = expect_int(ev, (Argument){args[0].value, "a bound"});
    int64_t stop = expect_int(ev, (Argument){args[1].value, "a bound"}), step = expect_int(ev, args[2]);
    if (!step)
        expect_failed(ev, args[2], "other than 0");
    bool is_empty = step > 0 ? stop <= start : stop >= start;
    uint64_t distance = step > 0 ? (uint64_t)stop - (uint64_t)start : (uint64_t)start - (uint64_t)stop;
    uint64_t stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
    uint64_t count = is_empty ? 0 : (distance - 1) / stride + 1;
    Value *items = value_items(ev, (int64_t)MIN(count, (uint64_t)INT64_MAX));
    for (uint64_t i = 0; i < count; i++)
        items[i] = value_int((int64_t)((uint64_t)start + i * (uint64_t)step));
    return value_list(ev, items, (int)count);
}

// _len(x)
PRIMITIVE(length) {
    Value value = args[0].value;
    if (value.kind == VALUE_TENSOR && value.tensor->shape.rank)
        return value_dim(value.tensor->shape.dims[0]);
    return value_int(expect_list(ev, args[0])->count);
}

// _int(x)
PRIMITIVE(to_int) {
    double number = expect_number(ev, args[0]);
    if (args[0].value.kind != VALUE_FLOAT)
        return value_int(args[0].value.integer);
    if (!(fabs(number) < 0x1p63))
        expect_failed(ev, args[0], "within 64 bits");
    return value_int((int64_t)number);
}

// _float(x)
PRIMITIVE(to_float) {
    return value_float(expect_number(ev, args[0]));
}

// _str(x)
PRIMITIVE(to_string) {
    return value_string(value_plain_text(ev, args[0].value));
}

typedef struct {
    Shape shape;
    Type type;
    char *elements; // NULL while the lists are only being checked
    int64_t count;
} Literal;

static void read_literal(Evaluator *ev, Literal *literal, Value value, int axis) {
    eval_spend(ev, 1);
    if (axis < literal->shape.rank) {
        if (value.kind != VALUE_LIST || value.list->count != dim_constant(literal->shape.dims[axis]))
            eval_fail(ev, "the lists are ragged: %s does not fit the shape %s", value_describe(ev, value),
                      shape_text(ev->arena, &literal->shape));
        for (int i = 0; i < value.list->count; i++)
            read_literal(ev, literal, value.list->items[i], axis + 1);
    } else if (!value_is_number(value)) {
        eval_fail(ev, "the lists must hold numbers, not %s; stack() joins tensors", value_describe(ev, value));
    } else if (!literal->elements) {
        literal->type = tensor_common_type(literal->type, tensor_type_of(value));
    } else {
        if (literal->type == TYPE_I32 && value.integer != (int32_t)value.integer)
            eval_fail(ev, "%s does not fit in i32", value_describe(ev, value));
        dlc_store(literal->type, literal->elements, literal->count++, value_to_double(value));
    }
}

// _tensor(data), from a tensor, a number or nested lists of numbers.
PRIMITIVE(to_tensor) {
    if (args[0].value.kind != VALUE_LIST)
        return tensor_value(ev, expect_numeric(ev, args[0]));
    Literal literal = {.type = TYPE_BOOL};
    for (Value inner = args[0].value; inner.kind == VALUE_LIST; inner = inner.list->items[0]) {
        literal.shape.dims[literal.shape.rank++] = dim_of(inner.list->count);
        tensor_check_shape(ev, &literal.shape);
    }
    read_literal(ev, &literal, args[0].value, 0);
    size_t bytes = (size_t)dim_constant(shape_elements(&literal.shape)) * (size_t)type_bytes(literal.type);
    literal.elements = arena_alloc(ev->model->arena, bytes);
    read_literal(ev, &literal, args[0].value, 0);
    return tensor_value(ev, graph_literal(ev->graph, literal.type, literal.shape, literal.elements));
}

// _iota(count): the i32 tensor 0, 1, 2, ...
PRIMITIVE(iota) {
    Shape shape = SHAPE(expect_dim(ev, args[0]));
    tensor_check_shape(ev, &shape);
    return tensor_value(ev, graph_iota(ev->graph, TYPE_I32, shape.dims[0]));
}

// _random(size, type): f32 in [0, 1), or 32 random bits.
PRIMITIVE(draw) {
    Shape shape = expect_shape(ev, args[0]);
    Type type = TYPE_F32;
    ENSURE(tensor_type_named(expect_string(ev, args[1]), &type));
    int call = 2 * ev->random_calls++ + !ev->evaluation; // the two runs share no call
    return tensor_value(ev, graph_random(ev->graph, type, shape, call));
}

const Primitive basic_primitives[] = {
    {"_kind", 1, kind_of},
    {"_is_tensor", 1, is_tensor},
    {"_require", 3, require},
    {"_choice", 2, choice},
    {"_at_least", 2, at_least},
    {"_range", 3, range},
    {"_len", 1, length},
    {"_int", 1, to_int},
    {"_float", 1, to_float},
    {"_str", 1, to_string},
    {"_tensor", 1, to_tensor},
    {"_iota", 1, iota},
    {"_random", 2, draw},
    {"_is_callable", 1, is_callable},
    {0},
};
