// How ranks hand each other the results of their runs of evaluation or prediction.
#pragma once

#include "runtime/job/sweep.h"

typedef struct Parcels Parcels;

// For runs of a task on at most this many rows, on a session that has a group. NULL on failure.
Parcels *parcels_open(const Session *session, Task task, int64_t rows, Error *error);
void parcels_close(Parcels *parcels); // accepts NULL

// The host memory that they take, for runs of this many rows. It is 0 for a single rank.
int64_t parcels_planned_bytes(const Session *session, Task task, int64_t rows);

// Sends this rank's results, which may have no rows, and gives the sink those of every rank in turn. Partials have the
// session's sizes, on all ranks.
bool parcels_exchange(Parcels *parcels, const BatchResult *mine, BatchSink *sink, void *context, Error *error);
