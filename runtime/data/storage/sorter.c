#include "runtime/data/storage/sorter.h"

#include "common/macros.h"

#include <stdlib.h>
#include <string.h>

// qsort takes as much again as the buffer.
enum { BUFFER_BYTES = SORTER_PLANNED_BYTES / 2 - STORE_BUFFER_BYTES, MERGED_AT_ONCE = 32 };

struct Sorter {
    const FileOptions *files;
    int64_t record_bytes;
    char *buffer;
    int64_t count, capacity;
    Store *runs; // each is sorted, and all but the last are as long
};

static int compare_records(const void *first, const void *second) {
    const SortKey *a = first, *b = second;
    for (int i = 0; i < SORT_KEYS; i++)
        if (a->keys[i] != b->keys[i])
            return a->keys[i] < b->keys[i] ? -1 : 1;
    return 0;
}

Sorter *sorter_open(int64_t record_bytes, const FileOptions *files, Error *error) {
    Sorter *sorter = allocate(1, sizeof *sorter, error);
    if (!sorter)
        return NULL;
    *sorter = (Sorter){files, record_bytes, .capacity = MAX(BUFFER_BYTES / record_bytes, MERGED_AT_ONCE)};
    if ((sorter->buffer = allocate(sorter->capacity, record_bytes, error)) && (sorter->runs = store_new(files, error)))
        return sorter;
    sorter_close(sorter);
    return NULL;
}

void sorter_close(Sorter *sorter) {
    if (!sorter)
        return;
    store_release(sorter->runs);
    free(sorter->buffer);
    free(sorter);
}

static bool end_run(Sorter *sorter, Error *error) {
    qsort(sorter->buffer, sorter->count, sorter->record_bytes, compare_records);
    int64_t bytes = sorter->count * sorter->record_bytes;
    sorter->count = 0;
    return store_append(sorter->runs, sorter->buffer, bytes, error);
}

bool sorter_add(Sorter *sorter, const SortKey *record, Error *error) {
    memcpy(sorter->buffer + sorter->count++ * sorter->record_bytes, record, sorter->record_bytes);
    return sorter->count < sorter->capacity || end_run(sorter, error);
}

// A run that is being merged, with its share of the buffer.
typedef struct {
    int64_t offset, end_offset; // of what is still in the store
    char *share, *at, *end;
} Run;

static bool refill(const Sorter *sorter, Run *run, Error *error) {
    int64_t bytes = MIN(sorter->capacity / MERGED_AT_ONCE * sorter->record_bytes, run->end_offset - run->offset);
    *run = (Run){run->offset + bytes, run->end_offset, run->share, run->share, run->share + bytes};
    return store_read(sorter->runs, run->offset - bytes, run->share, bytes, error);
}

// Restores the order of runs that are sorted by their next records, but for the first.
static void sink_first(Run *runs, int count) {
    Run first = runs[0];
    int place = 0;
    for (; place + 1 < count && compare_records(runs[place + 1].at, first.at) < 0; place++)
        runs[place] = runs[place + 1];
    runs[place] = first;
}

// Merges the runs from an offset on, as many as it may at once.
static bool merge(const Sorter *sorter, int64_t offset, int64_t run_bytes, SortVisitor *visit, void *context,
                  Error *error) {
    Run all[MERGED_AT_ONCE], *end = all + MERGED_AT_ONCE, *runs = end;
    for (int64_t size = store_size(sorter->runs); runs > all && offset < size; offset += run_bytes) {
        runs--;
        char *share = sorter->buffer + (runs - all) * (sorter->capacity / MERGED_AT_ONCE) * sorter->record_bytes;
        *runs = (Run){offset, MIN(offset + run_bytes, size), .share = share};
        if (!refill(sorter, runs, error))
            return false;
        sink_first(runs, (int)(end - runs));
    }
    while (runs < end) {
        if (!visit(context, (const SortKey *)runs->at, error))
            return false;
        runs->at += sorter->record_bytes;
        if (runs->at == runs->end && !refill(sorter, runs, error))
            return false;
        if (runs->at == runs->end)
            runs++;
        else
            sink_first(runs, (int)(end - runs));
    }
    return true;
}

typedef struct {
    Store *store;
    int64_t record_bytes;
} LongerRuns;

static bool append_record(void *context, const SortKey *record, Error *error) {
    const LongerRuns *longer = context;
    return store_append(longer->store, record, longer->record_bytes, error);
}

bool sorter_finish(Sorter *sorter, SortVisitor *visit, void *context, Error *error) {
    if (!end_run(sorter, error))
        return false;
    int64_t run_bytes = sorter->capacity * sorter->record_bytes, size = store_size(sorter->runs);
    for (; run_bytes * MERGED_AT_ONCE < size; run_bytes *= MERGED_AT_ONCE) {
        LongerRuns longer = {store_new(sorter->files, error), sorter->record_bytes};
        bool ok = longer.store != NULL;
        for (int64_t offset = 0; ok && offset < size; offset += run_bytes * MERGED_AT_ONCE)
            ok = merge(sorter, offset, run_bytes, append_record, &longer, error);
        store_release(sorter->runs);
        sorter->runs = longer.store;
        if (!ok)
            return false;
    }
    return merge(sorter, 0, run_bytes, visit, context, error);
}
