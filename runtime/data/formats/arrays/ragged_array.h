// An array as the rows of an input with run-time sizes, to which it gives its own axes.
#pragma once

#include "runtime/data/formats/arrays/arrays.h"

// Finds the shape of the array's rows as the tensor's, whatever its bounds. As for any input, axes of size 1 do not
// matter, and a flat row serves if it leaves no doubt.
bool ragged_array_fits(const Array *array, const DlcTensor *tensor, RowShape *shape);

// Checks and adds rows of that shape, cut to the bounds. `in_place` is as for array_add_rows.
bool ragged_array_add(const Source *source, Target *target, const Array *array, const RowShape *shape, bool in_place,
                      Error *error);
