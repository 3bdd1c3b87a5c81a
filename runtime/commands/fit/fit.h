// What the parts of `fit` share. start.c gets a run ready, and fit.c carries it out, with the help of log.c, sample.c
// and validate.c; best.c serves a resumed run. Every rank does all of this, but only the leading one has the folder and
// the log open.
#pragma once

#include <pthread.h>

#include "common/base/tensor.h"
#include "runtime/commands/fit/rates.h"
#include "runtime/job/job.h"
#include "runtime/run/log.h"
#include "runtime/run/state.h"
#include "runtime/scores/tally.h"
#include "runtime/terminal/meter.h"

enum { RECENT_STEPS = MAX_PENDING_RUNS + 1 }; // a fault comes to light within this many

// Where one rank's time went during some steps.
typedef struct {
    double data_seconds, compute_seconds;
    double wait_seconds; // for other ranks
    int64_t rows;
} StepTimes;

typedef struct {
    int64_t step, epoch;
    bool is_closing;
    Scores scores;
} Validation;

typedef struct {
    Job *job; // the one that scores: the run's own, or `second_job`. NULL if this rank takes no part.
    Rows *rows;
    Tally *tally;
    Validation latest;
    bool has_failed;
    Error error;
    // For --val-device. While it is running, the thread alone uses all of the above.
    Arguments arguments;
    Job second_job;
    pthread_t thread;
    bool is_running;
} Validator;

// The metrics of some training rows.
typedef struct {
    Tally *tally;
    Scores scores;   // without rows, unless they are for the line in hand
    bool has_failed; // and is not tried again
} TrainingSample;

typedef struct {
    Job *job;
    Session *session;
    const Arguments *arguments;
    RunFolder folder;
    RunLog log;
    RunState state;
    Validator validator;
    TrainingSample sample;
    Rates rates;
    int64_t last_step;
    unsigned decisions; // what the ranks last agreed to do next
    Batch batch;        // of the next step
    SizeValues sizes;   // of that batch
    bool cannot_read;   // or run it, for this reason:
    Error read_error;
    FeedPosition positions[RECENT_STEPS]; // of the latest steps' batches, by step modulo RECENT_STEPS
    // What is measured, and so has no place in a checkpoint.
    Meter meter;
    double start; // by clock_seconds, as if the run had never stopped
    StepTimes unlogged, total;
    StepTimes *rank_times; // each rank's `unlogged`
    double logged_loss;    // NaN before the first line
    bool warned_of_waiting;
    int64_t saved_step;              // -1 without a checkpoint
    double saved_at, saving_seconds; // when the latest was finished, and how long it took
} Fit;

// Checks all that can be checked, and only then changes the folder. Call fit_close whatever the result.
bool fit_start(Fit *fit, Job *job, Error *error);
void fit_close(Fit *fit);

// The one to which the latest step belongs, from 1.
int64_t fit_epoch(const Fit *fit);

// Scores the sample, if that is due with the line that is about to be logged.
bool fit_score_sample(Fit *fit, Error *error);

// Logs the settled steps since the previous line, if there are any.
bool fit_log_steps(Fit *fit, Error *error);
bool fit_log_validation(Fit *fit, const Validation *validation, Error *error);

// The first comes before any data is read, and the second after the training data, which numbers the labels.
bool validator_open_device(Fit *fit, Error *error);
bool validator_open_rows(Fit *fit, Error *error);
void validator_close(Validator *validator);

// Scores a resumed run's best weights again, if their score may no longer be comparable. It follows the two above.
bool fit_review_best(Fit *fit, Error *error);

// Validates the settled weights, unless that has been done. With --val-device, it only begins to.
bool validator_start(Fit *fit, bool is_closing, Error *error);
// Takes in a validation on the second device if it has finished, or waits until it has.
bool validator_collect(Fit *fit, bool waits, Error *error);
