// Shapes: the sizes of a tensor's axes.
#pragma once

#include "ir/size.h"

enum {
    MAX_USER_RANK = 8,
    MAX_RANK = 12, // passes add axes, for windows and contractions
};

// Entries past the rank are zero.
typedef struct {
    int64_t rank;
    Dim dims[MAX_RANK];
} Shape;

typedef uint32_t AxisSet; // bit i stands for axis i

enum { NO_AXIS = -1 };

static inline int axes_count(AxisSet axes) {
    return __builtin_popcount(axes);
}

// These two take a set that is not empty.
static inline int axes_first(AxisSet axes) {
    return __builtin_ctz(axes);
}

static inline int axes_last(AxisSet axes) {
    return 31 - __builtin_clz(axes);
}

static inline AxisSet axes_before(int64_t axis) {
    return (1u << axis) - 1;
}

#define SHAPE_SCALAR ((Shape){0})

Shape shape_of(int rank, const Dim *dims);
#define SHAPE(...) shape_of((int)(sizeof((Dim[]){__VA_ARGS__}) / sizeof(Dim)), (Dim[]){__VA_ARGS__})
bool shape_equal(const Shape *a, const Shape *b);
// How many times `batch` appears in it.
int shape_batch_power(const Shape *shape);
// Whether it has a run-time size other than `batch`.
bool shape_is_ragged(const Shape *shape);
Dim shape_elements(const Shape *shape);
// The axes after `axis`.
AxisSet shape_axes_after(const Shape *shape, int axis);
// The product of the chosen axes' sizes.
Dim shape_extent(const Shape *shape, AxisSet axes);
AxisSet shape_all_axes(const Shape *shape);
// The axes whose size is not 1.
AxisSet shape_long_axes(const Shape *shape);
Shape shape_with(Shape shape, int axis, Dim dim);
Shape shape_insert(Shape shape, int axis, Dim dim);
Shape shape_remove(Shape shape, AxisSet axes);
// The shape with the chosen axes' sizes set to 1.
Shape shape_reduced(Shape shape, AxisSet axes);
// The shape with the sizes of all but the chosen axes set to 1.
Shape shape_only_along(Shape shape, AxisSet axes);
// The shape without its axes of size 1.
Shape shape_squeezed(Shape shape);
// The axis of `to` that a reshape makes of this axis of `from`, or NO_AXIS if it is split or merged.
int shape_axis_after_reshape(const Shape *from, int axis, const Shape *to);
// NumPy's rule. False if the shapes do not broadcast.
bool shape_broadcast(const Shape *a, const Shape *b, Shape *result);
const char *shape_text(Arena *arena, const Shape *shape);
