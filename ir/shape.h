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
// NumPy's rule. False if the shapes do not broadcast.
bool shape_broadcast(const Shape *a, const Shape *b, Shape *result);
const char *shape_text(Arena *arena, const Shape *shape);
