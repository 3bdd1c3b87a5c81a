#pragma once

#include "passes/pipeline.h"

// The GPU's Target.reduce.
Node *reduce_on_gpu(const Compilation *compilation, Graph *graph, Op op, Node *x, AxisSet axes);
