// The interpreter's attention: each element straight from the definition in attention.h.
#pragma once

#include "tests/oracle/interpret.h"

// For a node that op_is_attention. `out` starts as zeros.
void interpret_attention(Arena *arena, const Node *node, const Array *in, const Array *out);
