// From a leaf's stored values to cells: text, times, decimals and the like.
#pragma once

#include "runtime/data/formats/parquet/pool.h"
#include "runtime/data/formats/parquet/schema.h"
#include "runtime/data/values/cell.h"

// Makes a cell for each of `count` decoded values. A decimal becomes its digits, as a table would have them.
bool values_to_cells(const LeafType *type, const char *values, int64_t count, CellPool *pool, Cell *cells,
                     Error *error);

// Whether one division makes each of a leaf's decimals the double that its digits would give.
bool decimals_suit_doubles(const LeafType *type);
void decimals_to_doubles(const LeafType *type, const char *values, int64_t count, double *doubles);
