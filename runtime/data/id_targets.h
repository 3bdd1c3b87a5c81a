// The targets for columns that are not inputs, but are kept as text.
//
// "--id a,b" names two columns, unless the data has one that is called "a,b". So all three are looked for.
#pragma once

#include "runtime/data/loading/loading.h"

// The most that id_targets_add makes.
int64_t id_targets_count(const DataOptions *options);

// Puts them after the inputs, and last the column that chooses validation rows. Each owns its name.
bool id_targets_add(Dataset *dataset, Error *error);

// After the last source: leaves `used` set for just those that are meant.
void id_targets_settle(Dataset *dataset);
