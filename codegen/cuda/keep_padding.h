#pragma once

#include "passes/pipeline.h"

// A TargetPass, for after the one that pads products.
Graph *pass_keep_padding(const Compilation *compilation, const Target *target, const Graph *graph);
