#include "ir/shape.h"

#include "common/macros.h"
#include "support/diagnostic.h"
#include "support/text.h"

Shape shape_of(int rank, const Dim *dims) {
    ENSURE(rank <= MAX_RANK);
    Shape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        shape.dims[axis] = dims[axis];
    return shape;
}

bool shape_equal(const Shape *a, const Shape *b) {
    if (a->rank != b->rank)
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (!dim_equal(a->dims[axis], b->dims[axis]))
            return false;
    return true;
}

int shape_batch_power(const Shape *shape) {
    int power = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        power += dim_batch_power(shape->dims[axis]);
    return power;
}

bool shape_is_ragged(const Shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (dim_is_ragged(shape->dims[axis]))
            return true;
    return false;
}

Dim shape_elements(const Shape *shape) {
    return shape_extent(shape, shape_all_axes(shape));
}

Dim shape_extent(const Shape *shape, AxisSet axes) {
    Dim product = dim_of(1);
    FOR_BITS (axis, axes)
        product = dim_mul(product, shape->dims[axis]);
    return product;
}

AxisSet shape_all_axes(const Shape *shape) {
    return BIT(shape->rank) - 1;
}

AxisSet shape_axes_after(const Shape *shape, int axis) {
    return shape_all_axes(shape) & ~(BIT(axis + 1) - 1);
}

AxisSet shape_long_axes(const Shape *shape) {
    AxisSet axes = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        if (!dim_is(shape->dims[axis], 1))
            axes |= BIT(axis);
    return axes;
}

Shape shape_with(Shape shape, int axis, Dim dim) {
    shape.dims[axis] = dim;
    return shape;
}

Shape shape_insert(Shape shape, int axis, Dim dim) {
    ENSURE(shape.rank < MAX_RANK);
    for (int64_t i = shape.rank++; i > axis; i--)
        shape.dims[i] = shape.dims[i - 1];
    return shape_with(shape, axis, dim);
}

Shape shape_remove(Shape shape, AxisSet axes) {
    Shape rest = {0};
    FOR_BITS (axis, shape_all_axes(&shape) & ~axes)
        rest.dims[rest.rank++] = shape.dims[axis];
    return rest;
}

Shape shape_reduced(Shape shape, AxisSet axes) {
    FOR_BITS (axis, axes)
        shape.dims[axis] = dim_of(1);
    return shape;
}

Shape shape_only_along(Shape shape, AxisSet axes) {
    return shape_reduced(shape, shape_all_axes(&shape) & ~axes);
}

Shape shape_squeezed(Shape shape) {
    return shape_remove(shape, ~shape_long_axes(&shape));
}

int shape_axis_after_reshape(const Shape *from, int axis, const Shape *to) {
    Dim inner = shape_extent(from, shape_axes_after(from, axis));
    for (int i = 0; i < to->rank; i++)
        if (dim_equal(to->dims[i], from->dims[axis]) && dim_equal(shape_extent(to, shape_axes_after(to, i)), inner))
            return i;
    return NO_AXIS;
}

bool shape_broadcast(const Shape *a, const Shape *b, Shape *result) {
    const Shape *shorter = a->rank < b->rank ? a : b;
    Shape merged = shorter == a ? *b : *a;
    for (int axis = 0; axis < shorter->rank; axis++) {
        Dim dim = shorter->dims[axis], *other = &merged.dims[merged.rank - shorter->rank + axis];
        if (dim_is(*other, 1))
            *other = dim;
        else if (!dim_is(dim, 1) && !dim_equal(dim, *other))
            return false;
    }
    *result = merged;
    return true;
}

const char *shape_text(Arena *arena, const Shape *shape) {
    Text text = {.arena = arena};
    for (int axis = 0; axis < shape->rank; axis++)
        text_printf(&text, "%s%s", axis ? ", " : "", dim_text(arena, shape->dims[axis]));
    return arena_format(arena, "[%s]", text_string(&text));
}
