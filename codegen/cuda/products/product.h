// Lowers a contraction to cuBLAS.
//
// Its loops fall into four groups: m, n, k and the batch. An operand on which each group collapses to one stride, as
// cuBLAS needs, is used where it lies. Any other, such as a convolution's overlapping windows, is copied to or from
// the workspace, a bounded chunk at a time.
#pragma once

#include "codegen/cuda/kernels/functions.h"

DlcProduct lower_product(CudaFunctions *functions, Purpose purpose, const Call *call, int64_t patch_bytes);
