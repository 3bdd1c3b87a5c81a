// Plain inputs are strict. Their errors name the reader that would take the cell.
#pragma once

#include "runtime/data/loading/records.h"

// Adds to the error of a cell that should have been one value.
void advise_reader(const Binding *binding, const Cell *cell, Error *error);
