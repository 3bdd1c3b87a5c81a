// Makes the copies that a choice of what to recompute calls for.
#pragma once

#include "passes/analysis/cut.h"

// `old`, with a backward pass that computes each CUT_REDONE node again, just before its first use.
Graph *with_copies(Arena *arena, const Graph *old, const CutChoice *choices);
