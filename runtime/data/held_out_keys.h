// What decides whether a row is held out, as a number for each row: its class, its group's lot, or its time.
#pragma once

#include "runtime/data/loading/loading.h"

// Appends a uint64_t for each row. `target` is a column of ids, an input with text labels, or NULL for one class.
// Classes are numbered from 0, and `classes` is set to their count.
bool held_out_keys(const Dataset *dataset, const Target *target, Store *keys, int64_t *classes, Error *error);
