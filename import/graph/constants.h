// Stored tensors as values and as text.
#pragma once

#include "frontend/evaluator/evaluator.h"
#include "import/graph/foreign.h"

// The language's type for a foreign one: f32 for any float, and i32 for any integer but a byte.
Type type_standing_for(const TypeFacts *foreign);

Shape constant_shape(const Stored *tensor);

// A small one has a value: a number, or one list of all its elements.
bool constant_is_small(const Stored *tensor);
Value constant_value(Evaluator *ev, const Stored *tensor);

// False if it has an integer that needs more, which is then `misfit`. The extremes of 64 bits stand for "any", and
// pass: a definition has those of 32 bits in their place.
bool constant_fits_32_bits(const Stored *tensor, int64_t *misfit);

// An expression that makes the tensor. NULL if that would list more than `most` elements.
const char *constant_definition(Arena *arena, const Stored *tensor, int64_t most);
