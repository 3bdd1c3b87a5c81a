// The columns that --input chose in training go with the weights, so that later commands read the same in the same
// order.
#pragma once

#include "runtime/data/loading/selection.h"

// Follows select_columns. It puts the same columns in the weights' order, warns of others, and chooses the weights'
// columns if none were found. For a training set, it records what --input chose.
bool column_order_apply(const Source *source, const Target *target, const Span *names, int64_t count,
                        Selection *selection, Error *error);
