// The partials of many runs of evaluation, gathered on the host for the METRICS entry. It also runs the other task
// that is on the host, which needs no partials.
#pragma once

#include "runtime/session/session.h"

typedef struct {
    const Session *session;
    const DlcEntry *entry;
    int64_t rows, rows_added; // set the second to 0 to start again
    int64_t *sizes;           // with all the rows
    char *memory;
    void **addresses; // by buffer of the entry
} Gathering;

// Takes all the memory for this many rows. Call gathering_close whatever the result.
bool gathering_open(Gathering *gathering, const Session *session, DlcTask task, int64_t rows,
                    const SizeValues *declared, Error *error);
void gathering_close(Gathering *gathering);

void gathering_add(Gathering *gathering, const void *const *partials, int64_t rows);

// Runs the entry, once all rows have been added. Fails on a kernel's fault.
bool gathering_run(Gathering *gathering, Error *error);
