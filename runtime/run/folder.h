// The folder of a run of `fit`: its lock, and the files in it.
#pragma once

#include <stdint.h>

#include "common/bytes/file_set.h"

#define LAST_CHECKPOINT_NAME "last.safetensors"
#define LOG_NAME "log.jsonl"
#define RUN_WEIGHTS_PATTERN "@(last.safetensors|best?(-step-+([0-9])).safetensors|.best.displaced)"

typedef enum { FOLDER_NEW, FOLDER_RESUME, FOLDER_OVERWRITE } FolderMode;

typedef struct {
    const char *path;
    char *last, *best, *displaced_best, *log_path, *page, *events;
    FILE *log;   // open for reading and appending. Its lock keeps other runs out, until the process ends in any way.
    bool is_new; // folder_open made it
    // For replacing.h.
    char *new_last, *old_log;
    bool holds_old_run; // in the usual places, while the new run has no checkpoint
    char *replaced;     // the folder to which it has moved since, or NULL
} RunFolder;

// Only works out the paths. Call folder_close whatever the result.
bool folder_name(RunFolder *folder, const char *path, Error *error);

// Makes and locks a named folder, and checks that it can be written. Removes nothing.
bool folder_open(RunFolder *folder, FolderMode mode, Error *error);

// Removes a new folder in which no run started.
void folder_close(RunFolder *folder);

// Adds the files of a named folder that a run may replace or remove.
bool folder_list_files(const RunFolder *folder, FileSet *files, Error *error);

// Removes earlier event files, which a new one will replace.
bool folder_clear_events(const RunFolder *folder, Error *error);

// A run that stops between two of its regular validations gets a closing one. That would not have happened had the run
// gone on, so it must be undone for a resumed run to end on the same best weights. The closing weights are written with
// this mark as their "dlc.run", after the best so far has been set aside.
#define CLOSING_MARK "{\"closing\":true}"
bool folder_set_best_aside(const RunFolder *folder, Error *error);

// Where the weights of the best regular validation are, if anywhere.
const char *folder_regular_best(const RunFolder *folder);

// Undoes that for a run that goes on. The closing weights are kept as best-step-N.safetensors.
bool folder_restore_best(const RunFolder *folder, FILE *messages, Error *error);
