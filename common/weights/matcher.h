// What the parts of matching.h share: matching.c pairs tensors with states, mismatches.c and partial_summary.c word
// what did not pair, and prefix_advice.c looks for a --map-prefix that would help.
#pragma once

#include <string.h>

#include "common/base/file.h"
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

// The entry of `state_named` for a name, as it is, through a tie, or with gamma and beta respelled; or NULL.
const int64_t *find_state(const Matcher *matcher, const char *name);

bool suits(const DlcState *state, const StoredTensor *tensor);

// Fails if anything is amiss. For a partial request it says what was loaded instead, and fails only if nothing was.
bool report_mismatches(const Matcher *matcher, Error *error);

// Prints whole lines.
void print_partial_summary(const Matcher *matcher, FILE *out);

// Prints a line break and then a line of advice, if there is any.
void print_prefix_advice(const Matcher *matcher, FILE *out);
