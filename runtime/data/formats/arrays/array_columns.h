// Arrays as columns of cells, for an input whose reader takes no finished values.
#pragma once

#include "runtime/data/formats/arrays/arrays.h"
#include "runtime/data/loading/selection.h"

// The array has all of the reader's columns, in their order.
bool array_columns_add(Source *source, Target *target, const Array *array, Error *error);

// The selected arrays are a column each.
bool array_columns_gather(Source *source, Target *target, const ArrayFolder *folder, const Selection *selection,
                          Error *error);
