// The gradient of each op. Where a derivative does not exist (kinks, ties, zero to a power) the value is PyTorch's.
// Unlike there, a gradient of zero stays zero even where the derivative is NaN or infinite.
#pragma once

#include "ir/graph.h"

// The operand's share of `dy`, the gradient of `y`. It has the operand's shape.
Node *gradient_of_operand(Graph *graph, Node *y, int operand, Node *dy);
