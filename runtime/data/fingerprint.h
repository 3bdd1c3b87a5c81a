// Tells whether two data sets are the same, whatever their files' names and formats.
#pragma once

#include "runtime/data/dataset.h"

// An object with a hash for each input that is used, under its declaration: {"x: f32[batch, 3]": "9f0c..."}. Or NULL.
// Of a large input it reads a sample, so it tells other data, but may miss a small edit.
struct json_t *dataset_fingerprints(const Dataset *dataset, Error *error);
