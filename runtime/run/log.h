// A run's log.jsonl, and the two views that are made from its lines: TensorBoard's events and a page of curves.
#pragma once

#include <jansson.h>

#include "runtime/run/curves.h"
#include "runtime/run/events.h"
#include "runtime/run/folder.h"

enum { LOG_FORMAT = 1 };

typedef struct {
    const RunFolder *folder;
    const char *title;
    int64_t bytes;
    double seconds;                      // of the latest line
    double wall_start;                   // when `seconds` was 0, had the run never stopped
    double events_flushed, page_written; // by clock_seconds
    Events events;
    Curves curves;
} RunLog;

// Keeps the lines that a checkpoint accounts for, up to the given step for each kind, and drops the rest: those would
// be repeated, or are torn. The views start again from what is kept. Call log_close whatever the result.
bool log_open(RunLog *log, const RunFolder *folder, const char *title, int64_t logged_step, int64_t validated_step,
              Error *error);
void log_close(RunLog *log);

// Appends a line, whole or not at all. It takes over the object, which is NULL if it could not be made.
bool log_write(RunLog *log, json_t *line, Error *error);

// Puts the lines on the disk, as must be done before a checkpoint that accounts for them.
bool log_sync(RunLog *log, Error *error);

// Brings the views up to date for the last time.
bool log_finish(RunLog *log, Error *error);

// Adds the whole lines of any run's log to its curves.
bool log_read_curves(const char *path, Curves *curves, Error *error);

// A number for a line, or null if it is not finite.
json_t *json_measure(double value);

// The form of the log's lines, and of other JSON that the commands print.
#define JSON_STYLE JSON_REAL_PRECISION(15)
