// The language's rules for tensors: types, broadcasting and limits. Each function checks all that ir/build.h assumes.
#pragma once

#include "frontend/evaluator/evaluator.h"

void tensor_check_rank(Evaluator *ev, int64_t rank);
// Fails if the shape is empty, or past a limit.
void tensor_check_shape(Evaluator *ev, const Shape *shape);
// Every tensor that a program sees passes through here, and so is within the limits.
Value tensor_value(Evaluator *ev, Node *node);
const char *tensor_text(Evaluator *ev, const Node *node);

// False if the language has no type of that name.
bool tensor_type_named(const char *name, Type *type);
// The names that it knows, as a list in words.
const char *tensor_type_names(Evaluator *ev);
// The type of a number, a size or a tensor.
Type tensor_type_of(Value value);
// The type that holds both: either, if they are one, and otherwise i32 or f32.
Type tensor_common_type(Type a, Type b);
// The type of arithmetic on both: i32 or f32.
Type tensor_arithmetic_type(Type a, Type b);
// A number, a size or a tensor, as a tensor of that type.
Node *tensor_convert(Evaluator *ev, Value value, Type type);
// The argument as a tensor of its own type. A number gives a scalar.
Node *expect_numeric(Evaluator *ev, Argument argument);
// The argument as a tensor of that type. It may also be nested lists of numbers.
Node *expect_convertible(Evaluator *ev, Argument argument, Type type);
// An i32 tensor, from an i32 or a u8 one.
Node *expect_indices(Evaluator *ev, Argument argument);

// The shape to which the tensors broadcast.
Shape tensor_broadcast(Evaluator *ev, Node *const *tensors, int count);
// A value as the content of the declared tensor `name`.
Node *tensor_assign(Evaluator *ev, Value value, const char *name, Type type, const Shape *shape);

// `indices`, with a fault at run time wherever one is not below `size`: "<what> 12 is out of range for <range>".
Node *tensor_check_indices(Evaluator *ev, Node *indices, Dim size, const char *what, const char *range);
// Replaces an axis by the indices' axes. The indices must be in range.
Node *tensor_take(Evaluator *ev, Node *x, int axis, Node *indices);
