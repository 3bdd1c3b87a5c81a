// How a loop treats the rows of a batch: it keeps them apart if every step does.
#pragma once

#include "passes/rows/rows.h"

// As rows_of, for a result of a loop. It is ROWS_REDUCED if the steps only add up or stack their sums over rows.
Rows rows_of_scan(Arena *arena, const Node *result, const Rows *known);
