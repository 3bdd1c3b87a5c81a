// Loads weights into a started session, by their names.
#pragma once

#include "common/weights/request.h"
#include "runtime/session/session.h"

// Before planning: finds the weights that this request will let the session hold in their compact form. They are then
// planned at that size, and must be loaded. It fails only where loading would. A request without sources stands for any
// weights.
bool weights_foresee(Session *session, WeightsRequest request, Error *error);

// Also takes the label maps and the orders of columns that go with the weights. A mismatch is found before anything is
// loaded.
bool weights_load(Session *session, const WeightsRequest *request, Error *error);
