// Primitives that move elements without changing them.
#include "frontend/evaluator/sizes.h"
#include "frontend/primitives/primitive.h"

enum { MAX_JOINED_TENSORS = 100 * 1000 };

// _axis(x, dim, added): `dim` counted from the start, once x has `added` more axes.
PRIMITIVE(axis_of) {
    Node *x = expect_tensor(ev, args[0]);
    return value_int(expect_axis(ev, args[1], x, x->shape.rank + expect_int(ev, args[2])));
}

// A list of sizes, in which each -1 is replaced by 1 and noted in `open`.
static Shape read_open_shape(Evaluator *ev, Argument argument, AxisSet *open) {
    if (argument.value.kind != VALUE_LIST)
        return expect_shape(ev, argument);
    const List *given = argument.value.list;
    tensor_check_rank(ev, given->count);
    Value *sizes = value_items(ev, given->count);
    for (int axis = 0; axis < given->count; axis++) {
        bool is_open = given->items[axis].kind == VALUE_INT && given->items[axis].integer == -1;
        sizes[axis] = is_open ? value_int(1) : given->items[axis];
        *open |= is_open ? BIT(axis) : 0;
    }
    return expect_shape(ev, (Argument){value_list(ev, sizes, given->count), argument.label});
}

// _reshape(x, shape)
PRIMITIVE(reshape) {
    Node *x = expect_tensor(ev, args[0]);
    AxisSet open = 0;
    Shape shape = read_open_shape(ev, args[1], &open);
    if (open & (open - 1))
        eval_fail(ev, "only one size may be -1 in %s", value_describe(ev, args[1].value));
    Dim total = shape_elements(&x->shape), known = shape_elements(&shape);
    if (open ? !dim_divides(known, total) : !dim_equal(known, total))
        eval_fail(ev, "%s has %s elements, which do not fill %s%s", tensor_text(ev, x), dim_text(ev->arena, total),
                  value_describe(ev, args[1].value),
                  dim_is_ragged(total) ? " at every size; to part a run-time size n into pieces of k, first cut it to "
                                         "n // k * k, or pad it by -n % k"
                                       : "");
    FOR_BITS (axis, open)
        shape.dims[axis] = dim_div(total, known);
    return tensor_value(ev, graph_reshape(ev->graph, x, shape));
}

// _expand(x, shape)
PRIMITIVE(expand) {
    Node *x = expect_tensor(ev, args[0]);
    AxisSet open = 0;
    Shape shape = read_open_shape(ev, args[1], &open), merged;
    int64_t added = shape.rank - x->shape.rank;
    bool fits = added >= 0 && !(open & (BIT(added) - 1));
    FOR_BITS (axis, fits ? open : 0)
        shape.dims[axis] = x->shape.dims[axis - added];
    if (!fits || !shape_broadcast(&x->shape, &shape, &merged) || !shape_equal(&merged, &shape))
        eval_fail(ev, "%s does not broadcast to %s", tensor_text(ev, x), value_describe(ev, args[1].value));
    return tensor_value(ev, graph_broadcast(ev->graph, x, shape));
}

// _permute(x, dims)
PRIMITIVE(permute) {
    Node *x = expect_tensor(ev, args[0]);
    const List *dims = expect_list(ev, args[1]);
    if (dims->count != x->shape.rank)
        eval_fail(ev, "%s must name each axis of %s once", value_describe(ev, args[1].value), tensor_text(ev, x));
    expect_axes(ev, args[1], x);
    int8_t order[MAX_RANK] = {0};
    for (int i = 0; i < dims->count; i++)
        order[i] = (int8_t)expect_axis(ev, (Argument){dims->items[i], args[1].label}, x, x->shape.rank);
    return tensor_value(ev, graph_permute(ev->graph, x, order));
}

// _flip(x, dims)
PRIMITIVE(flip) {
    Node *x = expect_tensor(ev, args[0]);
    return tensor_value(ev, graph_flip(ev->graph, x, expect_axes(ev, args[1], x)));
}

static bool agree_off_axis(const Node *a, const Node *b, int axis) {
    if (a->shape.rank != b->shape.rank)
        return false;
    Shape shape = shape_with(a->shape, axis, b->shape.dims[axis]);
    return shape_equal(&shape, &b->shape);
}

// _cat(tensors, dim)
PRIMITIVE(concatenate) {
    const List *list = expect_list(ev, args[0]);
    if (!list->count || list->count > MAX_JOINED_TENSORS)
        expect_failed(ev, args[0], arena_format(ev->arena, "a list of 1 to %d tensors", MAX_JOINED_TENSORS));
    eval_spend(ev, 16 * (int64_t)list->count);
    const Node *first = expect_tensor(ev, (Argument){list->items[0], "each item"});
    int axis = expect_axis(ev, args[1], first, first->shape.rank);
    Type type = first->type;
    for (int i = 1; i < list->count; i++) {
        const Node *part = expect_tensor(ev, (Argument){list->items[i], "each item"});
        if (!agree_off_axis(first, part, axis))
            eval_fail(ev, "%s and %s may differ only along axis %d", tensor_text(ev, first), tensor_text(ev, part),
                      axis);
        if (!dim_can_add(first->shape.dims[axis], part->shape.dims[axis]))
            eval_fail(ev, "%s and %s cannot be joined along axis %d: its size must be a multiple of `batch`",
                      tensor_text(ev, first), tensor_text(ev, part), axis);
        type = tensor_common_type(type, part->type);
    }
    Node **parts = NEW_ARRAY(ev->arena, Node *, list->count);
    for (int i = 0; i < list->count; i++)
        parts[i] = tensor_convert(ev, list->items[i], type);
    return tensor_value(ev, graph_concat(ev->graph, parts, list->count, axis));
}

// _cut(x, axis, start, stop). Unlike a slice's, these bounds count from the start and are never clamped.
PRIMITIVE(cut) {
    Node *x = expect_tensor(ev, args[0]);
    int axis = expect_axis(ev, args[1], x, x->shape.rank);
    Dim start = expect_dim(ev, args[2]), stop = expect_dim(ev, args[3]);
    if (!dim_can_add(start, stop) || dim_at_most(stop, start) || !sizes_may_fit(dim_of(0), start) ||
        !sizes_may_fit(stop, x->shape.dims[axis]))
        eval_fail(ev, "axis %d of %s has nothing from %s to %s, and a tensor cannot be empty", axis, tensor_text(ev, x),
                  dim_text(ev->arena, start), dim_text(ev->arena, stop));
    Shape part = shape_with(x->shape, axis, dim_sub(stop, start));
    tensor_check_shape(ev, &part);
    return tensor_value(ev, graph_slice(ev->graph, x, axis, start, 1, part.dims[axis]));
}

// _bound(size): the most that a positive size can be, with one row.
PRIMITIVE(bound) {
    return value_int(dim_at(expect_dim(ev, args[0]), 1));
}

// _pad(x, axis, before, after, value), by amounts that are not negative.
PRIMITIVE(pad) {
    Node *x = expect_tensor(ev, args[0]);
    int axis = expect_axis(ev, args[1], x, x->shape.rank);
    Dim size = x->shape.dims[axis], before = expect_dim(ev, args[2]), after = expect_dim(ev, args[3]);
    if (!dim_can_add(size, before) || !dim_can_add(size, after))
        eval_fail(ev, "axis %d of %s cannot grow by %s and %s: along rows it grows only by multiples of `batch`", axis,
                  tensor_text(ev, x), dim_text(ev->arena, before), dim_text(ev->arena, after));
    Shape padded = shape_with(x->shape, axis, dim_add(dim_add(size, before), after));
    tensor_check_shape(ev, &padded);
    expect_number(ev, args[4]);
    double fill = tensor_convert(ev, args[4].value, x->type)->attr.number;
    return tensor_value(ev, graph_pad(ev->graph, x, axis, before, 1, padded.dims[axis], fill));
}

// _window(x, axis, size, step, dilation): the windows that fit along an axis without rows, each along a new last one.
PRIMITIVE(window) {
    Node *x = expect_tensor(ev, args[0]);
    int axis = expect_axis(ev, args[1], x, x->shape.rank);
    return tensor_value(ev, graph_window(ev->graph, x, axis, expect_int(ev, args[2]), expect_int(ev, args[3]),
                                         expect_int(ev, args[4])));
}

// _take(x, axis, indices), which must be in range.
PRIMITIVE(take) {
    Node *x = expect_tensor(ev, args[0]);
    int axis = expect_axis(ev, args[1], x, x->shape.rank);
    return tensor_value(ev, tensor_take(ev, x, axis, expect_indices(ev, args[2])));
}

// _gather(x, axis, index), which must be in range, and have x's sizes on the other axes.
PRIMITIVE(gather) {
    Node *x = expect_tensor(ev, args[0]);
    int axis = expect_axis(ev, args[1], x, x->shape.rank);
    return tensor_value(ev, graph_gather(ev->graph, x, expect_indices(ev, args[2]), axis));
}

// _scatter(op, base, axis, index, x), for "add" or "maximum". The index is as for _gather, and has x's shape.
PRIMITIVE(scatter) {
    Node *base = expect_tensor(ev, args[1]), *index = expect_indices(ev, args[3]);
    int axis = expect_axis(ev, args[2], base, base->shape.rank);
    Type type = tensor_arithmetic_type(base->type, expect_tensor(ev, args[4])->type);
    base = graph_cast(ev->graph, base, type);
    Node *x = tensor_convert(ev, args[4].value, type);
    return tensor_value(ev, graph_scatter(ev->graph, base, index, x, axis, primitive_op(ev, args[0]) == OP_MAXIMUM));
}

// _lengths(input, dim)
PRIMITIVE(lengths) {
    return sizes_lengths(ev, args[0], args[1]);
}

const Primitive shape_primitives[] = {
    {"_axis", 3, axis_of},    {"_reshape", 2, reshape}, {"_expand", 2, expand},
    {"_permute", 2, permute}, {"_flip", 2, flip},       {"_cat", 2, concatenate},
    {"_cut", 4, cut},         {"_bound", 1, bound},     {"_pad", 5, pad},
    {"_window", 5, window},   {"_take", 3, take},       {"_gather", 3, gather},
    {"_scatter", 5, scatter}, {"_lengths", 2, lengths}, {0},
};
