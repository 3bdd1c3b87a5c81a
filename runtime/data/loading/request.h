// What a command asks of a data set.
#pragma once

#include "common/abi/abi.h"
#include "runtime/data/labels/labels.h"
#include "runtime/data/options/options.h"

#include <stdbool.h>
#include <stdio.h>

typedef struct Dataset Dataset;
typedef struct ImageSupport ImageSupport;

typedef struct {
    const char *const *sources; // each FILE or NAME=FILE
    int64_t source_count;
    const DlcTensor *inputs; // all of the program's
    int64_t input_count;
    const bool *used; // for each input: whether the command needs it
    const DataOptions *options;
    LabelMaps *labels;          // load the stored maps into this first
    bool for_training;          // text labels without a map get one, and a small set stays in memory
    bool answers_each_row;      // so readers must not pack rows together
    FILE *notes;                // for what the user should know, such as the number of lists cut; may be NULL
    const DlcReader *readers;   // for each input; may be NULL
    const ImageSupport *images; // if a reader needs it
    int threads;                // the most that may decode images at once; 0 means 1
    // For holding rows out: the inputs that validation needs, and the program's links, which show its label.
    const bool *used_in_validation;
    const DlcInputLink *links;
    int64_t link_count;
} DatasetRequest;
