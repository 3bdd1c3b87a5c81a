// The decoded entries of one leaf that have not yet become cells. Leaves break their pages at different rows, so each
// keeps what it has beyond the rows that all of them have.
#pragma once

#include "runtime/data/formats/parquet/pages.h"

// Set `pages` as it asks in a zeroed one.
typedef struct {
    Pages pages;
    int64_t entries, whole_rows;
    Buffer definitions, repetitions; // a byte for each entry, if the leaf has such levels
    Buffer values;                   // those that are not null
    Buffer carried;                  // the bytes of byte arrays whose page has gone
    int64_t next_entry, next_value;  // those before them have been used
} Leaf;

// Forgets the entries that have been used, which make up this many rows.
void leaf_drop_rows(Leaf *leaf, int64_t rows);

// Decodes about this many entries, or more if the first row needs them. `whole_rows` is then 0 only at the end.
bool leaf_fill(Leaf *leaf, int64_t entries, Error *error);

void leaf_free(Leaf *leaf);

static inline const LeafType *leaf_type(const Leaf *leaf) {
    return &leaf->pages.field->type;
}

static inline int leaf_definition(const Leaf *leaf, int64_t entry) {
    return leaf->pages.field->definition ? (uint8_t)leaf->definitions.bytes[entry] : 0;
}

// After the last entry, a row starts.
static inline int leaf_repetition(const Leaf *leaf, int64_t entry) {
    return leaf->pages.field->repetition && entry < leaf->entries ? (uint8_t)leaf->repetitions.bytes[entry] : 0;
}

// Marks values as used, and gives the first.
static inline const char *leaf_take_values(Leaf *leaf, int64_t count) {
    leaf->next_value += count;
    return leaf->values.bytes + (leaf->next_value - count) * leaf_type(leaf)->width;
}
