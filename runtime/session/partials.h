// Combines the partials of runs of evaluation into those of all their rows.
#pragma once

#include "common/abi/abi.h"

#include <stdbool.h>

// For a partial that is no column. `weight` multiplies real values first.
void combine_partial(const DlcPartial *partial, int64_t count, const void *value, double weight, bool is_first,
                     void *total);
