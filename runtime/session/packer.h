// Turns ragged rows into the dense arrays of a run, and a run's outputs back into ragged rows.
//
//   ids:  [5 6] [7 8 9] [4]     with rows 0 and 2, at length 2   =>   ids: [5 6 4 0]   lengths(ids): [2 1]
#pragma once

#include "runtime/session/run_sizes.h"

// Some of the rows of a program's inputs, for one run.
typedef struct {
    const RaggedRows *inputs;
    const int64_t *rows; // their numbers, in any order; or NULL for the first
    int64_t count;
    SizeValues sizes;     // at least those of each of the rows
    int64_t first_number; // that of the inputs' first row in its batch or, in inference, in its data set
} RowChoice;

// Room for rows of a tensor at its bounds, aligned and padded as kernels need. It is not cleared, so pages that no
// batch reaches are never touched. For free(); or NULL.
void *allocate_batch(const DlcTensor *tensor, int64_t rows, Error *error);

typedef struct Packer Packer;

// For runs of a task on at most this many rows. For a program without declared sizes it takes next to no memory, and
// can only hand on the first rows as they are. NULL on failure.
Packer *packer_open(Session *session, Task task, int64_t rows, Error *error);
void packer_close(Packer *packer); // accepts NULL

int64_t packer_planned_bytes(const DlcProgram *program, Task task, int64_t rows);

// Sets the session's sizes, and gives the inputs for session_train or session_infer, hidden ones included. They last
// until the next call.
void *const *packer_pack(Packer *packer, const RowChoice *choice);

// Takes the outputs of a run of prediction on those rows, and puts each row at the number that it has among the inputs,
// cut to its own sizes. The rows of other calls stay.
RaggedRows packer_unpack(Packer *packer, const RowChoice *choice, const void *const *outputs);
