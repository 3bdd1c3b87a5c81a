// Sorts any number of records in memory of fixed size: runs that fit in it go to a scratch store, and are then merged.
#pragma once

#include "common/bytes/store.h"

enum { SORT_KEYS = 4, SORTER_PLANNED_BYTES = 2 << 20 };

// What a record starts with. The first is the most significant.
typedef struct {
    int64_t keys[SORT_KEYS];
} SortKey;

typedef struct Sorter Sorter;

// `record_bytes` is a multiple of 8. Gives NULL on failure.
Sorter *sorter_open(int64_t record_bytes, const FileOptions *files, Error *error);
void sorter_close(Sorter *sorter); // accepts NULL

bool sorter_add(Sorter *sorter, const SortKey *record, Error *error);

// Gives the records in ascending order. Nothing may be added afterwards.
typedef bool SortVisitor(void *context, const SortKey *record, Error *error);
bool sorter_finish(Sorter *sorter, SortVisitor *visit, void *context, Error *error);
