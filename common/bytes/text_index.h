// A hash table from texts, or any bytes, to numbers. Several threads may search one at once.
#pragma once

#include "common/base/error.h"
#include "common/bytes/span.h"

// Starts as all zeros.
typedef struct {
    struct TextEntry *entries;
    uint64_t seed;
} TextIndex;

// The number that is stored for a key, which the caller may change; or NULL.
int64_t *text_index_find(const TextIndex *index, Span key);

// The same number, or -1.
int64_t text_index_get(const TextIndex *index, Span key);

// Copies the key, and replaces any number that it had.
bool text_index_put(TextIndex *index, Span key, int64_t number, Error *error);

int64_t text_index_count(const TextIndex *index);

// An entry. Its key ends with a NUL, and stays in place until the index is freed.
typedef struct {
    Span key;
    int64_t number;
} TextItem;

// Goes through the entries in the order in which they came, starting from NULL. Gives NULL after the last.
TextItem *text_index_next(const TextIndex *index, const TextItem *previous);

// Leaves it empty.
void text_index_free(TextIndex *index);
