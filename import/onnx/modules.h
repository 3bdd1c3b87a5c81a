// Recovers what PyTorch's exporters leave of a model's modules in an ONNX file, and the names that they took from
// weights: `val_78`, which is transposed for a MatMul in the module `fc`, becomes `fc.weight` again.
#pragma once

#include "import/onnx/tensors.h"

// Gives the graph's operations, which these nodes became, their frames and their lines.
void onnx_read_frames(ForeignGraph *graph, const Onnx__Node *const *nodes);

// Once all operations are read: names each stored tensor, says whether it is trained, and lists it in the graph.
// `signature` is the text in which torch.onnx.export lists the model's own tensors, or NULL.
void onnx_name_weights(ForeignGraph *graph, const char *producer, const char *signature);
