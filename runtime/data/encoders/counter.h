// Counts how often each of any number of values occurs, exactly, in a table of fixed size. When that is full, its
// counts are dealt out by their hashes to scratch stores, each of which is then counted in the same way.
#pragma once

#include "common/bytes/store.h"

typedef struct {
    uint64_t hash; // which tells the values apart
    int64_t count;
    int64_t column, place; // the caller's, from one of the value's occurrences
} ValueCount;

typedef struct Counter Counter;

// `most` is a bound on the number of different values. Gives NULL on failure.
Counter *counter_open(int64_t most, const FileOptions *files, Error *error);
void counter_close(Counter *counter); // accepts NULL

bool counter_add(Counter *counter, ValueCount value, Error *error);

// Gives each value once, with its total, in no particular order.
typedef bool CountVisitor(void *context, const ValueCount *value, Error *error);
bool counter_finish(Counter *counter, CountVisitor *visit, void *context, Error *error);

enum { COUNTER_PLANNED_BYTES = 4 << 20 };
