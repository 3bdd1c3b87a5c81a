// One spelling for each value, whichever format had it and whatever type that gave it. Stored maps and hashes rest on
// these spellings, so they must never change.
//
//   3, 3.0, "3" and " 3.00"      3               true, "True" and 1              1
//   0.50 and 5e-01               0.5             a typed time, and its ISO 8601  2024-01-31 09:30:00
//   "007", "12e34" and "+3"      as they are     other text                      trimmed, in Unicode's composed form
#pragma once

#include "runtime/data/values/cell.h"

// Zero it once, and use it for any number of cells.
typedef struct {
    Span text;       // until the next call, or as long as the cell
    bool is_rounded; // it came as a float so large that it stands for several whole numbers
    Description room;
    char *allocated;
} Key;

// A missing value has the empty text. With `has_decimal_commas`, "3,5" in a table is 3.5.
bool cell_key(const Cell *cell, bool has_decimal_commas, Key *key, Error *error);
void key_free(Key *key);
