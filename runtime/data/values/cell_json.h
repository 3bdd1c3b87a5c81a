// Cells that hold lists of texts or of structs, as JSON's values, whatever their format.
#pragma once

#include "runtime/data/values/cell.h"

#include <jansson.h>

// For json_decref, or NULL on failure. Text is read as JSON. A struct's null members are left out.
json_t *cell_to_json(const Cell *cell, Error *error);

// The same for a list. Text that is not in brackets is split at its white space.
json_t *cell_to_json_list(const Cell *cell, Error *error);
