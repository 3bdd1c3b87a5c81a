// The types, shapes and stored tensors of a .pt2 file.
#pragma once

#include "import/pt2/archive.h"

// By its number in PyTorch's schema. NULL for one that dlc has nothing like.
const TypeFacts *pt2_type(int64_t number);

// Gives a value the type and the shape of a TensorMeta. `ranges` has the bounds of the symbols.
void pt2_read_shape(const Archive *archive, const json_t *meta, const json_t *ranges, ForeignValue *value);

// Reads the weights and the constants into the graph, and gives them by name. Tied names give one tensor.
Map pt2_read_stored(const Archive *archive);
