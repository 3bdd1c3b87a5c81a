// The true shapes or masks of the rows that are drawn. Prediction does not need them, and must not fail for them, so
// the sources are read a second time.
#pragma once

#include "runtime/data/dataset.h"
#include "runtime/data/images/image_support.h"

enum { NO_INPUT = -1 };

// Set the first three members in a zeroed one. Each is an input, or NO_INPUT.
typedef struct {
    int64_t shapes, labels, mask;
    bool *used;
    DataOptions options;
    Dataset *dataset;
    Feed *feed; // NULL if there is no truth
} Truth;

// If the sources have no truth that fits the rows of `images`, it says why in a note. Call truth_close in any case.
void truth_open(Truth *truth, const Dataset *dataset, const Target *images);
void truth_close(Truth *truth);

// Adds that of a row. It lasts until the next call.
bool truth_add(Truth *truth, int64_t row, Overlay *overlay, Error *error);
