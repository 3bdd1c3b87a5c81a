// Generates the functions for a kernel of attention: a plain one, and for bf16 one on tensor cores.
#pragma once

#include "codegen/cuda/kernels/functions.h"

// Whether there is a kernel for this op of attention.
bool can_tile_attention(const Node *node);

DlcAttention add_attention(CudaFunctions *functions, Purpose purpose, const Call *call);
