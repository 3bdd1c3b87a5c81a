// One pass over a data set, in order, for evaluation, validation or prediction.
//
// Ranks take runs in turn, each a part of a batch or all of one, and then exchange the results.
#pragma once

#include "runtime/job/job.h"
#include "runtime/scores/tally.h"

typedef struct {
    int64_t rows;
    RaggedRows results; // each output, or each partial, which is dense at the session's sizes
} BatchResult;

// Is given every batch, in order, on every rank.
typedef bool BatchSink(void *context, const BatchResult *batch, Error *error);

// If a signal asks it to stop first, it succeeds with `*is_complete` false.
bool sweep_rows(const Job *job, const Rows *rows, BatchSink *sink, void *context, bool *is_complete, Error *error);

// A sweep that fills the tally. If a signal asks it to stop first, it succeeds with `scores->rows` at 0.
bool score_rows(const Job *job, Tally *tally, const Rows *rows, Scores *scores, Error *error);
