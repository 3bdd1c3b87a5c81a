// Exact statistics of columns of doubles, in which NaN is a gap, from a few passes and in memory that does not depend
// on the number of rows.
#pragma once

#include "runtime/data/encoders/encoder.h"

typedef struct {
    int64_t count, gaps;
    double lowest, highest, mean; // of the values that are there; the mean is 0 if none is
    double median;                // likewise, after statistics_add_medians
    double squares;               // the sum of their squared distances from the mean
} Statistics;

// One for each column, for free(); or NULL.
Statistics *statistics_of(RawRows rows, int64_t columns, Error *error);
bool statistics_add_medians(RawRows rows, int64_t columns, Statistics *statistics, Error *error);

int64_t statistics_planned_bytes(int64_t columns);
