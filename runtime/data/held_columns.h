// The columns that a shuffled feed reads. It takes them into memory once waiting for their rows has proved dearer.
//
// They are the feed's own views of the set's, since another feed may be reading those on another thread.
#pragma once

#include "runtime/data/loading/loading.h"

typedef struct {
    Column *columns; // one for each input, and then the set's `own_rows`
    bool *is_held;   // its `resident` is this view's own
    int64_t count;
    int64_t spare_bytes; // that may still be taken
    double waited_seconds, other_seconds;
} HeldColumns;

bool held_columns_open(HeldColumns *held, const Dataset *dataset, int64_t spare_bytes, Error *error);
void held_columns_close(HeldColumns *held);

// Call it between batches, while nothing reads the columns.
bool held_columns_take_if_due(HeldColumns *held, const Dataset *dataset, Error *error);
