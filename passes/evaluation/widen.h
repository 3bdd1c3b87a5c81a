// The 64-bit forms of nodes, in which metrics count and sum all rows exactly.
#pragma once

#include "ir/graph.h"

// f32 becomes f64 and i32 becomes i64. The other types stay.
Type wide_type(Type type);

// A node like `old` whose type is wide, on operands that are.
Node *graph_widen(Graph *into, const Node *old, Node *const *operands);
