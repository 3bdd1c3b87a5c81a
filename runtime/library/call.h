// A caller's arrays, cut into batches.
//
// The header's struct of inputs has, in this order: a pointer to each declared input, one to the rows' lengths for each
// of their ragged axes, and the value of each declared size. That of outputs has the first two parts.
#pragma once

#include "runtime/session/packer.h"

typedef struct Call Call;

// For the calls of one task, on a started session. NULL on failure.
Call *call_open(Session *session, Task task, Error *error);
void call_close(Call *call); // accepts NULL

// For when the session loads other weights, with which its inputs may be made otherwise. Accepts NULL.
void call_forget_weights(Call *call);

// Checks the caller's struct, which must last until the call ends.
bool call_begin(Call *call, void *const *inputs, Error *error);

// Gives the inputs for a run on some of the call's rows, and sets the session's sizes. NULL on failure.
void *const *call_take_batch(Call *call, int64_t first, int64_t rows, Error *error);

// Puts the outputs of that run in the caller's arrays.
void call_give_outputs(Call *call, const void *const *results, void *const *outputs);

// Writes the sizes of one row of each ragged output, one after another, for the sizes in the caller's struct.
bool call_output_shapes(Call *call, void *const *inputs, int64_t *dims, Error *error);
