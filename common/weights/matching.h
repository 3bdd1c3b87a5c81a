// Pairs the tensors of some files with a program's states, by name, and words what does not pair.
#pragma once

#include "common/base/tensor.h"
#include "common/weights/weight_files.h"

// Where a state's value will come from.
typedef struct {
    const WeightFile *file;     // NULL if from nowhere
    const StoredTensor *tensor; // NULL if that is a table's own file
    bool is_average;
    bool was_offered;       // some tensor has its name, though perhaps not its shape
    bool is_by_alias;       // the tensor has another of its names
    bool had_other_classes; // a published head has its name, but scores another number of classes
    bool is_kept;           // no file has it, and it stays as an earlier load left it
    bool is_idle;           // it belongs to an adapter, and no file has any: outside training, it must become zeros
} Match;

// Fails if the match is the moving average of a run that took no step.
bool check_average(const Match *match, Error *error);

// Sets a match for each state. Unless the request is partial, anything missing, misshapen or unknown is a failure,
// but for what published.h and base.h allow.
bool match_weights(const DlcProgram *program, const WeightsRequest *request, const WeightFiles *files, Match *matches,
                   FILE *messages, Error *error);
