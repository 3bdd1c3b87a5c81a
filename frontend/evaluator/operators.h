// The language's operators. Those on numbers are in numbers.c, and products in matmul.c.
#pragma once

#include "frontend/evaluator/tensor.h"

// `-` and `~`.
Value operator_unary(Evaluator *ev, Operator op, Value x);
// All but `and` and `or`.
Value operator_binary(Evaluator *ev, Operator op, Value a, Value b);

// Arithmetic or a comparison of two numbers, as in Python but with 64-bit integers.
Value number_binary(Evaluator *ev, Operator op, Value a, Value b);
// The same where either is a size. False if the result is not known until run time.
bool size_binary(Evaluator *ev, Operator op, Value a, Value b, Value *result);

// `a @ b`.
Node *tensor_matmul(Evaluator *ev, Node *a, Node *b);
// The sum of a * b over `axes`, which stay. The operands have one rank and one type, i32 or f32.
Node *tensor_contract(Evaluator *ev, Node *a, Node *b, AxisSet axes);
