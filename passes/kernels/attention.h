// Attention's part in planning and lowering kernels. Its ops share launches, and read and write through strides:
//
//   lse, result                       the forward pass
//   delta, the queries' gradient      the pass by queries
//   the keys' and values' gradients   the pass by keys, which some targets join to that by queries
//
// A COPY of a result may join them too, and then only says where that result lies. That is how the three gradients
// reach their places in a concatenation.
#pragma once

#include "passes/kernels/values.h"

// Whether views that keep a stride along its last two axes lead from the node to memory.
bool is_strided_matrix(const Node *node);

// The value of the forward pass whose order suits the node, or NULL: an operand for its gradient or for the result, and
// what the operands were cut from for a concatenation of their gradients.
const Node *attention_layout_model(const Node *node);

// The group of attention that can compute the node too, or NULL.
Group *attention_group_for(const Plan *plan, const Node *node);

// For a group whose first member is an op of attention.
void lower_attention(Lowering *lowering);
