// The types, shapes and stored tensors of an ONNX file.
#pragma once

#include "import/graph/foreign.h"
#include "onnx.pb-c.h"

typedef struct {
    ForeignGraph *graph;
    Map files; // of external data, by their locations
} TensorReader;

// NULL if there is no such key.
const char *onnx_property(Onnx__Property *const *properties, size_t count, const char *key);

// Gives the value what the file declares of its type and shape.
void onnx_read_declaration(ForeignGraph *graph, const Onnx__Declaration *declaration, ForeignValue *value);

// As a constant. External data must be within the model's folder, also once links are followed.
Stored *onnx_read_tensor(TensorReader *reader, const Onnx__Tensor *tensor);
