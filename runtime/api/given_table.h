// A caller's table as a source of data. An array of numbers that is an input by itself is read as one in an NPZ file
// is, and so must have the input's shape. All other columns are read as a Parquet file's are.
#pragma once

#include "runtime/api/pool.h"
#include "runtime/data/loading/loading.h"

#include "common/abi/dlc_api.h"

typedef struct {
    const dlc_table *table;
    Pool *pool; // for dense copies of strided arrays. It outlives the data set.
} GivenTable;

// The `load` of a GivenSource whose `rows` are a GivenTable.
bool given_table_load(Source *source, const void *given, Error *error);
