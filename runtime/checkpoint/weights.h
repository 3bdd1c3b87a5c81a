// Loads weights into a started session, by their names.
#pragma once

#include "common/weights/request.h"
#include "runtime/session/session.h"

// Also takes the label maps and the orders of columns that go with the weights. A mismatch is found before anything is
// loaded.
bool weights_load(Session *session, const WeightsRequest *request, Error *error);
