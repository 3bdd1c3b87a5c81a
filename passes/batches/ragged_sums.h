// Keeps run-time sizes out of the sums that parts of a batch add up, so that each part may have sizes of its own.
//
//   pad(sum over rows of dy [batch, length, width], to [512, width])
//
// is a position table's gradient. The sum has `length`, but the pad is linear, so the parts can be added after it.
#pragma once

#include "passes/rows/rows.h"

// Makes ROWS_REDUCED of what is linear in such a sum, until the sizes are gone, and marks those before as deferred. If
// that cannot be done for all of them, changes nothing. All three arrays are by id, and `waits` says
// which nodes need some sum over rows.
void defer_ragged_sums(const Graph *graph, uint32_t sizes, const bool *waits, Rows *rows, bool *deferred);
