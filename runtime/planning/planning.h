// Fits a session's workload into its device's memory. room.h measures what there is, sizing.h chooses the way and the
// rows, and shortage.h and more_devices.h say what to do if nothing fits. runtime/memory/plan.h lays out each trial.
#pragma once

#include "runtime/session/session.h"

// Plans the memory, and fails if it exceeds what is free or the limit. Under a limit, batches are split where that
// gives the same result. Tasks that the program lacks are left out.
bool session_plan(Session *session, Workload workload, Error *error);
