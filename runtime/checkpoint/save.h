// Writes a session's state as a safetensors file: a little at a time, atomically, and never with a weight that is not
// finite. docs/reference/formats.md describes the files.
#pragma once

#include "runtime/session/session.h"

typedef enum {
    SAVE_WEIGHTS,    // weights and buffers, as PyTorch loads them
    SAVE_AVERAGED,   // the same, with moving averages in place of the weights that have one
    SAVE_EVERYTHING, // weights, buffers, optimiser state and moving averages
} SaveContent;

// The session must hold those states, as it does if TASK_INITIALIZE is among its tasks.
// The weights of `base` are left out, and `run` is stored as the metadata "dlc.run". Each may be NULL.
bool save_state(Session *session, const char *path, SaveContent content, const Base *base, const char *run,
                Error *error);
