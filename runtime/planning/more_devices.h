// Advice for a workload that does not fit one device: how many would do, and with which flags.
#pragma once

#include "runtime/planning/sizing.h"

// Appends a line for each cure. `room` is what the main side of each device has.
void suggest_more_devices(const Session *session, const Workload *workload, const MemoryPlan *plan, int64_t room,
                          Error *error);
