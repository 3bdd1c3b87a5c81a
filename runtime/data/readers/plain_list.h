// A cell that holds a whole row of a plain input.
#pragma once

#include "runtime/data/loading/records.h"

// Fills in one row of the target, row-major at the shape that it sets in `fit`.
bool read_list(const Cell *cell, const Target *target, double *values, ListFit *fit, Error *error);
