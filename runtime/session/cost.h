// Guesses how long runs take at any sizes, from what their launches compute and move. Only the ratios mean anything.
// They depend on the kind of device alone, so choices that rest on them repeat, whatever the machine or its threads.
#pragma once

#include "runtime/session/session.h"

// The cost of an entry's launches outside loops, and that of a step of each loop, is a sum with a term for each of the
// program's variables.
typedef struct {
    const Session *session;
    unsigned entries;
    double *weights; // by sum, and then by variable
} Cost;

// `entries` is a mask. Call cost_close whatever the result.
bool cost_open(Cost *cost, const Session *session, unsigned entries, Error *error);
void cost_close(Cost *cost);

double cost_at(const Cost *cost, int64_t rows, const SizeValues *sizes);
