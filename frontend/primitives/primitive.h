// The functions, written in C, on which the library in std/ is built. Their names start with `_`, so programs do not
// see them. They take no keywords, and check every argument that may have come from a user.
#pragma once

#include "frontend/evaluator/tensor.h"

#define PRIMITIVE(function)                                                                                            \
    static Value function(Evaluator *ev __attribute__((unused)), Scope *scope __attribute__((unused)),                 \
                          const Argument *args)

// Each table ends with an entry that has no name.
extern const Primitive basic_primitives[], math_primitives[], shape_primitives[], network_primitives[],
    einsum_primitives[], training_primitives[], file_primitives[], scan_primitives[], attention_primitives[],
    instance_primitives[], adapter_primitives[];

void primitives_bind(Evaluator *ev, Scope *library);

// The op of ir/ops.def that the library names.
Op primitive_op(Evaluator *ev, Argument spelling);
