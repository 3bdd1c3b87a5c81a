// Explains a plan that does not fit.
#pragma once

#include "runtime/session/session.h"

// Fails, with the figures and what would help, if the plan exceeds the limit or the free memory.
bool check_fits(const Session *session, const Workload *workload, const MemoryPlan *plan, Error *error);
