// Where a run of `fit` stands: with a checkpoint's tensors, all that is needed to go on exactly.
#pragma once

#include "runtime/data/dataset.h"
#include "runtime/session/session.h"

typedef struct {
    FeedOrder order;
    FeedPosition position; // of the next batch
    int64_t data_rows, validation_rows;
    int64_t logged_step, validated_step; // of the log's latest line of each kind, or 0
    int64_t best_step;                   // 0 until a validation has a score
    double best_score;
    int64_t stale_validations; // since the best one
    // Older checkpoints lack these.
    int64_t score_basis;         // a hash of what `best_score` was measured with, or 0
    struct json_t *fingerprints; // of the training data, or NULL. The state's holder releases it.
} RunState;

// The text to store in a checkpoint, for free(); or NULL. It includes the session's flags and its unlogged loss.
char *run_state_encode(const RunState *state, const Session *session, Error *error);

// Reads all that back from a checkpoint's header. Flags that the program no longer has are ignored. Where the run
// took a flag's value or the batch size from the program, and that has been edited since, it takes the new one.
bool run_state_load(RunState *state, Session *session, const char *path, Error *error);
