// Decides when each sharded weight is gathered.
#pragma once

#include "ir/schedule.h"

// Moves each gather of a weight to just ahead of its use, and repeats it for uses that lie far apart. Loops must be
// folded. Gives, by launch, whether a bucket of collectives starts before it; or NULL if nothing is gathered.
const bool *prefetch_weights(Schedule *schedule, int64_t batch, int64_t most_bucket_bytes);
