// Chooses the rows of a training set that --val N% keeps for validation.
//
// The choice depends on the data and the options alone, so every rank and every resumed run makes the same one. It
// must therefore never change.
#pragma once

#include "runtime/data/loading/loading.h"

// Fills `held_out`, if the options ask for it. The labels have their final numbers.
bool held_out_choose(Dataset *dataset, Error *error);

// Once all rows are converted: makes the set that of the other rows.
bool held_out_remove(Dataset *dataset, Error *error);
