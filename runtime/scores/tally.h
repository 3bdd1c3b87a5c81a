// Gathers what each batch gives, and works out the loss and the metrics over all rows.
#pragma once

#include "runtime/session/session.h"

typedef struct Tally Tally;

typedef struct {
    int64_t rows;
    bool has_loss;
    double loss; // NaN without one
    // These are by the program's metric, details included, and belong to the tally.
    const double *metrics; // of a vector or a matrix: the mean of the elements that are defined
    const double *const *elements;
} Scores;

int64_t metric_element_count(const DlcMetric *metric);

// The score that selects the best weights: that of `keep_best`, or else the loss.
double selecting_score(const DlcProgram *program, const Scores *scores);
const char *selecting_score_name(const DlcProgram *program);
bool selects_lowest(const DlcProgram *program);

// Takes, here and now, all the memory for scoring exactly this many rows; only rank metrics make it depend on them.
// `sizes` are those of every run, if the program scores at one size. NULL on failure.
Tally *tally_open(Session *session, int64_t rows, const SizeValues *sizes, Error *error);
void tally_close(Tally *tally); // accepts NULL

// Forgets the batches so far.
void tally_restart(Tally *tally);

// Takes in what session_infer gave for the next rows.
void tally_add(Tally *tally, const void *const *partials, int64_t rows);

// For when every row has been added.
bool tally_finish(Tally *tally, Scores *scores, Error *error);
