// What the parts of matching.h share: matching.c pairs tensors with states, mismatches.c words what did not pair, and
// prefix_advice.c looks for a --map-prefix that would help.
#pragma once

#include <string.h>

#include "common/bytes/text_index.h"
#include "common/weights/matching.h"

typedef enum { PROBLEM_MISSHAPEN, PROBLEM_MISSING, PROBLEM_UNKNOWN, PROBLEM_COUNT } Problem;

enum { PASSED_OVER = -1 };

// A tensor for which the program has no state.
typedef struct {
    const WeightFile *file;
    const StoredTensor *tensor;
    char *name; // after mapping
} UnknownTensor;

typedef struct {
    char **items;
    int64_t count, capacity;
} Lines;

// A published model's names start with `from` where the program's start with `to`.
typedef struct {
    char from[32], to[256];
} Wrapper;

typedef struct {
    const DlcProgram *program;
    FILE *messages;
    const WeightsRequest *request;
    const WeightFiles *files;
    Match *matches;
    bool *gave_something;  // by the request's sources
    Wrapper *wrappers;     // likewise
    TextIndex state_named; // from stored names to states' numbers, or to PASSED_OVER
    UnknownTensor *unknown;
    int64_t unknown_count, unknown_capacity;
    Lines problems[PROBLEM_COUNT];
    TextIndex new_layers, unused_heads;     // which are no problems: see published.h
    bool has_new_adapters, lacks_new_layer; // the second, outside training
} Matcher;

static inline bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

// The entry of `state_named` for a name, as it is, through a tie, or with gamma and beta respelled; or NULL.
const int64_t *find_state(const Matcher *matcher, const char *name);

bool suits(const DlcState *state, const StoredTensor *tensor);

// With * for each position in a list, so that a stack of like layers takes one name.
Description pattern_of(const char *name);

// Fails if anything is amiss; or for a partial request, says what was loaded, and fails if a source gave nothing.
bool report_mismatches(const Matcher *matcher, Error *error);

// Appends a line of advice, if there is any.
void advise_prefix(const Matcher *matcher, Error *message);
