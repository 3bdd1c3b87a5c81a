// Runs a task on ragged rows: in groups of like length if the program allows that, and otherwise as they are.
#pragma once

#include "runtime/session/grouper.h"

typedef struct Runner Runner;

// Whether inference may regroup its rows. If so, it can be given more at once than the session's.
bool runner_regroups(const DlcProgram *program, Task task);

// For at most this many rows at once, which the packer must have room for. NULL on failure.
Runner *runner_open(Session *session, Task task, Packer *packer, int64_t rows, Error *error);
void runner_close(Runner *runner); // accepts NULL

int64_t runner_planned_bytes(const DlcProgram *program, Task task, int64_t rows);

// As session_train. `own` has this rank's rows, or else the batch's first, at the sizes of the whole batch.
bool runner_train(Runner *runner, const RowChoice *own, int64_t whole_rows, Error *error);

// As session_infer. Gives each output, or each partial, as one run on all the rows in their order would. They last
// until the next call.
bool runner_infer(Runner *runner, const RowChoice *all, RaggedRows *results, Error *error);

// Likewise in the given groups, which must have each row once.
bool runner_infer_in(Runner *runner, Groups groups, RaggedRows *results, Error *error);
