// Stored tensors as values and as text.
#pragma once

#include "frontend/evaluator.h"
#include "import/graph/foreign.h"

// The language's type for a foreign one: f32 for any float, and i32 for any integer but a byte.
Type type_standing_for(const TypeFacts *foreign);

Shape constant_shape(const Stored *tensor);

// A small one has a value: a number, or one list of all its elements.
bool constant_is_small(const Stored *tensor);
Value constant_value(Evaluator *ev, const Stored *tensor);

// An expression that makes the tensor. NULL if that would list more than `most` elements.
const char *constant_definition(Arena *arena, const Stored *tensor, int64_t most);
