#include "common/bytes/text_index.h"

#include <xxhash.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

typedef struct TextEntry {
    TextItem item;
    UT_hash_handle hh; // the name that uthash's macros expect
    char text[];
} TextEntry;

static unsigned hash_of(const TextIndex *index, Span key) {
    return (unsigned)XXH3_64bits_withSeed(key.text, key.length, index->seed);
}

int64_t *text_index_find(const TextIndex *index, Span key) {
    TextEntry *entry = NULL;
    unsigned hash = hash_of(index, key);
    HASH_FIND_BYHASHVALUE(hh, index->entries, key.length ? key.text : "", (unsigned)key.length, hash, entry);
    return entry ? &entry->item.number : NULL;
}

int64_t text_index_get(const TextIndex *index, Span key) {
    const int64_t *number = text_index_find(index, key);
    return number ? *number : -1;
}

bool text_index_put(TextIndex *index, Span key, int64_t number, Error *error) {
    int64_t *stored = text_index_find(index, key);
    if (stored) {
        *stored = number;
        return true;
    }
    TextEntry *entry = allocate(1, sizeof *entry + key.length + 1, error);
    if (!entry)
        return false;
    if (!index->entries) // an address differs from run to run, so no file can be made to collide
        index->seed = (uintptr_t)entry;
    entry->item = (TextItem){{memcpy(entry->text, key.length ? key.text : "", key.length), key.length}, number};
    unsigned hash = hash_of(index, key);
    HASH_ADD_KEYPTR_BYHASHVALUE(hh, index->entries, entry->text, (unsigned)key.length, hash, entry);
    if (entry->hh.tbl)
        return true;
    free(entry);
    return FAIL_OUT_OF_MEMORY(error);
}

int64_t text_index_count(const TextIndex *index) {
    return HASH_COUNT(index->entries);
}

TextItem *text_index_next(const TextIndex *index, const TextItem *previous) {
    TextEntry *next = previous ? ((const TextEntry *)previous)->hh.next : index->entries;
    return next ? &next->item : NULL;
}

void text_index_free(TextIndex *index) {
    TextEntry *entry = index->entries;
    HASH_CLEAR(hh, index->entries);
    while (entry) {
        TextEntry *next = entry->hh.next;
        free(entry);
        entry = next;
    }
}
