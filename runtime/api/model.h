// A set of weights on a device. Its session only holds them: contexts borrow them, and do the running.
#pragma once

#include "runtime/api/request.h"
#include "runtime/job/job.h"

#include <pthread.h>
#include <stdatomic.h>

struct dlc_model {
    atomic_int holders;    // the caller, and each context
    atomic_bool is_copied; // one context may keep a second copy of some weights, and not each: see abi/steady.h
    DlcProgram program;    // for this processor
    Session *session;
    pthread_mutex_t saving;
    const char *const *options; // the defaults of each call
    const char *device;         // as they name it
    int weight_count;           // the times that they have --weights
    bool is_averaged;
    const char *refusal; // if the weights can only be trained from: why they cannot be run
    Result *labels;
    Pool pool;
};

// The request has been parsed. NULL on failure.
dlc_model *model_open(Request *request);

bool model_save(dlc_model *model, const char *path, Error *error);

dlc_model *model_retain(dlc_model *model);
void model_release(dlc_model *model); // accepts NULL
