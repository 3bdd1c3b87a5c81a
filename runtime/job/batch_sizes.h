// The run-time sizes of a batch of a data set. Each rank works them out from all the batch's rows, so that all agree.
#pragma once

#include "runtime/job/job.h"

typedef struct {
    const Rows *set;
    FeedOrder order; // of which only the shuffling matters
    FeedPosition position;
    int64_t rows;
} BatchPlace;

// The row of the data set that stands at a place in the batch.
int64_t batch_row(const BatchPlace *batch, int64_t place);

// Raises the sizes to those of the row at a place.
bool sizes_include_place(const DlcProgram *program, const BatchPlace *batch, int64_t place, SizeValues *sizes,
                         Error *error);

// Gives the longest row of each size. If the set's task cannot run with those, it fails, and names the row.
bool measure_batch(const Job *job, const BatchPlace *batch, SizeValues *sizes, Error *error);
