// The most frequent of the values that it is offered. Of two that are as frequent, the one whose text sorts first wins,
// so the result does not depend on the order of the rows.
#pragma once

#include "common/base/error.h"
#include "common/bytes/span.h"

typedef struct {
    int64_t count;
    Span text; // its own copy
} FrequentValue;

// Set `most` in a zeroed one.
typedef struct {
    int64_t most;
    FrequentValue *values;
    int64_t count, capacity;
    int64_t least_count; // that may still win a place
} Frequent;

bool frequent_offer(Frequent *frequent, int64_t count, Span text, Error *error);

// Leaves only the winners in `values`, the most frequent first.
void frequent_settle(Frequent *frequent);
void frequent_free(Frequent *frequent);
