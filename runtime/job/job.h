// What the commands share: a session set up from the command line, and the data sets that feed it.
#pragma once

#include "runtime/data/dataset.h"
#include "runtime/job/arguments.h"
#include "runtime/observe/non_finite.h"
#include "runtime/observe/profile.h"
#include "runtime/ranks/group.h"
#include "runtime/session/runner.h"

typedef struct {
    Task task;
    bool *used;
    DatasetRequest request;
    const Dataset *held_out_of; // the training set, if these are its rows for --val N%
    Dataset *dataset;
    Feed *feed;
    Packer *packer;
    Runner *runner;
    int64_t run_rows;   // in inference: the most that the runner is given at once
    int64_t count;      // the rows to go through
    SizeValues longest; // of those rows, if the set has one size
} Rows;

typedef struct {
    HostNeeds needs; // of the two sets
    const Arguments *arguments;
    const DlcProgram *program;
    Group *group;       // or NULL
    FILE *messages;     // NULL on every rank but the leading one
    char devices[1024]; // those of all ranks
    Session *session;
    Task inference; // what a pass over a set in order does
    Rows data, validation;
    bool read_replaced_weights; // `fit` started from weights that it is about to replace
    Profile *profile;
    NonFiniteTracer *tracer;
} Job;

// Opens the device, and names it in the first message. Call job_close whatever the result.
bool job_open(Job *job, const DlcProgram *program, const Arguments *arguments, Group *group, FILE *messages,
              Error *error);
void job_close(Job *job);

// Whether this rank is the one that writes files and results.
static inline bool job_leads(const Job *job) {
    return group_rank(job->group) == 0;
}

// Whether all of a set's batches must have the same run-time sizes, since a metric keeps an axis that has them.
static inline bool set_has_one_size(const Job *job, const Rows *set) {
    return job->program->scores_at_one_size && (set->task & (TASK_EVALUATE | TASK_VALIDATE));
}

// Applies --set.
bool job_set_flags(Job *job, Error *error);

// From --batch-size, or else the program's.
int64_t job_batch_size(const Job *job);

// What these tasks will ask of the session. It also describes the data sets for that.
Workload job_workload(Job *job, unsigned tasks, int64_t batch_size);

// Before planning: see weights_foresee.
bool job_foresee_weights(Job *job, Error *error);

// Loads --weights, or else those built into the executable, if there are any. The session has been started.
bool job_load_weights(Job *job, Error *error);

// The same, quietly and only for a program with adapters, whose checkpoint is about to be loaded over them.
bool job_load_base(Job *job, Error *error);

// Plans for evaluation or prediction, and takes the memory.
bool job_start_inference(Job *job, unsigned tasks, Error *error);

// The same for TASK_EVALUATE. It refuses a program that has nothing to score.
bool job_start_evaluation(Job *job, Error *error);

// Opens a described set and its feed, for training.
bool job_open_rows(const Job *job, Rows *rows, FeedOrder order, Error *error);
void rows_close(Rows *rows);

// Opens a set to be read once in order, as far as --max-batches allows.
bool job_open_in_order(const Job *job, Rows *rows, Error *error);

// Only the part of an open set that reads and runs its batches: in a given order, or as job_open_in_order does.
bool job_open_feed(const Job *job, Rows *rows, FeedOrder order, Error *error);
bool job_open_feed_in_order(const Job *job, Rows *rows, Error *error);
void rows_close_feed(Rows *rows);
