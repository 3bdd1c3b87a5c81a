// Lets ranks share a step that is taken in micro-batches.
//
// Each rank runs the entries for parts on its own rows, unchanged. After each comes an entry that combines what the
// ranks have gathered, so that they all go on as one device would that had run every part.
//
//   total; accumulate; update  =>  total; combine total; accumulate; combine accumulate; update
//
//   combine accumulate:  accumulator = all_sum(accumulator);  kept = all_gather(the rank's kept rows)
#pragma once

#include "ir/model.h"

// Adds a way for several ranks beside each way that has micro-batches.
void share_micro_batches(Model *model);
