// Parts rows into groups of like length, for a program whose padding changes no result.
//
//   lengths 9 40 7 38 8   =>   rows 2, 4 and 0 at length 9, and rows 3 and 1 at length 40
//
// Each further run reads all the weights again, so the groups are those that cost least in all, not the tightest.
#pragma once

#include "runtime/session/cost.h"
#include "runtime/session/packer.h"

typedef struct {
    const RowChoice *items; // they last until the next call
    int64_t count;
    double cost;
} Groups;

typedef struct Grouper Grouper;

// For at most this many rows at once, and runs of the entries in that mask. NULL on failure.
Grouper *grouper_open(const Session *session, Task task, unsigned entries, int64_t rows, Error *error);
void grouper_close(Grouper *grouper); // accepts NULL

int64_t grouper_planned_bytes(int64_t rows);

// `all` lists no rows, and its sizes meet the task's requirements. So do each group's, whose other sizes stay those of
// `all`. No group has more than the session's rows.
Groups grouper_split(Grouper *grouper, const RowChoice *all);
