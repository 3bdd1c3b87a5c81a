// What self-checks have found on one GPU, kept in a file for later runs. docs/reference/formats.md has its format.
//
// The file only saves time and repeated crashes, so one that cannot be read or written is no error.
#pragma once

#include "common/base/error.h"

#include <jansson.h>
#include <limits.h>
#include <stdint.h>

typedef enum {
    VERDICT_NONE,
    VERDICT_PASSED,
    VERDICT_FAILED,  // it holds only for the run that found it
    VERDICT_RUNNING, // written before a trial, so that it stays if the trial ends the process
    VERDICT_CRASHED, // of a whole path: one of its trials has left a context unusable
    VERDICT_COUNT
} Verdict;

typedef struct {
    char path[PATH_MAX];
    FILE *file;         // or NULL
    json_t *by_key;     // the latest verdicts
    bool ignores_file;  // it is only written
    int64_t read_bytes; // of the file
} Verdicts;

// `gpu` names the file. Call verdicts_close whatever the result; it accepts a zeroed one.
bool verdicts_open(Verdicts *verdicts, const char *gpu, bool ignores_file, Error *error);
void verdicts_close(Verdicts *verdicts);

// These go around a trial. Locking takes in what other processes have found, and none of them is then at a trial.
void verdicts_lock(Verdicts *verdicts);
void verdicts_unlock(Verdicts *verdicts);

Verdict verdicts_find(const Verdicts *verdicts, const char *key);
// For this run alone.
void verdicts_remember(Verdicts *verdicts, const char *key, Verdict verdict);
// In the file too, which must be locked.
void verdicts_record(Verdicts *verdicts, const char *key, Verdict verdict);
