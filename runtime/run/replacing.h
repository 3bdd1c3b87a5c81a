// --overwrite, in an order that never leaves a folder without weights:
//
//   replacing_begin   The old weights stay where they are. The new run takes the log, of which a copy is kept.
//   replacing_switch  The new run has its first checkpoint. The old run moves to a folder `replaced-N` within.
//   replacing_finish  The new run has come to its end. That folder is removed.
//
// Each does nothing if the folder held no weights.
#pragma once

#include "runtime/run/folder.h"

bool replacing_begin(RunFolder *folder, Error *error);

// Where a checkpoint must be written. Call replacing_switch after each.
const char *checkpoint_path(const RunFolder *folder);
bool replacing_switch(RunFolder *folder, Error *error);

// Afterwards `folder->replaced` is NULL.
bool replacing_finish(RunFolder *folder, Error *error);

// Gives the old run its log back, if a new one began and never got to a checkpoint, in this process or an earlier one.
bool replacing_undo(RunFolder *folder, Error *error);
