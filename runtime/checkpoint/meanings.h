// Gives a session the label maps, the orders of columns and what readers have learned, which go with the weights that
// it is loading.
#pragma once

#include "common/weights/matching.h"
#include "runtime/session/session.h"

bool meanings_take(Session *session, const WeightsRequest *request, const WeightFiles *files, const Match *matches,
                   Error *error);
