// Describes a convolution, or one of its gradients, for cuDNN, and generates what computes it without cuDNN.
#pragma once

#include "codegen/cuda/kernels/functions.h"

// The call's node has dense, channels-last operands and result.
DlcConvolution lower_convolution(CudaFunctions *functions, Purpose purpose, const Call *call, int64_t patch_bytes);
