// Finds the row of data behind a failed batch. Kernels record only the place in the program and the value, which costs
// a step nothing, so parts of the batch are run again until one row is left.
#pragma once

#include "runtime/job/batch_sizes.h"

// `error` is that of the session's latest failure, in this batch. Gives whether it has added the row's file and place.
// After a training step, it may change the weights, which that failure has spoiled anyway.
bool blame_row(const Job *job, BatchPlace batch, Error *error);
