// The optimisers' learning rates, for the log. A schedule is part of the training step, so it is worked out again here.
#pragma once

#include "runtime/scores/gathering.h"

typedef struct {
    Session view;        // of the session at the step in question
    Gathering gathering; // runs the RATES entry, if there is one
    double *values;      // by the program's rate
} Rates;

// Gives `values` the rates of the session's latest update. Start with all zeros, and call rates_close whatever the
// result.
bool rates_update(Rates *rates, const Session *session, Error *error);
void rates_close(Rates *rates);
