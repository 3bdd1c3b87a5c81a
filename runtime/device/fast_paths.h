// The ways in which a GPU can run a launch faster than its plain kernel, and what the user has said of them.
#pragma once

#include "common/base/error.h"

// A launch takes the first that it can. A set of them is a mask.
typedef enum {
    PATH_CUDNN,
    PATH_MMA_ATTENTION,
    PATH_CUBLASLT,
    PATH_CUBLAS,
    FAST_PATH_COUNT,
    PATH_PLAIN = FAST_PATH_COUNT
} FastPath;

typedef enum {
    SELF_CHECK_ON,     // a failure falls back, with a warning
    SELF_CHECK_STRICT, // it is an error
    SELF_CHECK_AGAIN,  // as the first, but what earlier runs found is disregarded
    SELF_CHECK_OFF,
    SELF_CHECK_MODE_COUNT
} SelfCheckMode;

// A zeroed one has the defaults.
typedef struct {
    SelfCheckMode self_check;
    unsigned switched_off;
} FastPathOptions;

const char *fast_path_name(FastPath path);  // as the command line has it
const char *fast_path_title(FastPath path); // for messages

// From the values of --self-check and --no-fast-path, either of which may be NULL.
bool parse_fast_path_options(const char *self_check, const char *switched_off, FastPathOptions *options, Error *error);
