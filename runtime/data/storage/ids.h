// The column that `predict` passes through: a text for each row, kept in a scratch store and read back in order.
#pragma once

#include "common/bytes/bounds.h"
#include "common/bytes/span.h"
#include "common/bytes/store.h"
#include "runtime/data/options/options.h"

typedef struct {
    Store *store;
    int64_t rows;
    int64_t most_characters;
    bool has_text; // some id is not an int64 in its plainest spelling, so all are written as text
} IdColumn;

// `is_text` says that the file marks the id as text, even if it spells a number.
bool id_column_add(IdColumn *ids, Span id, bool is_text, const DataOptions *options, Error *error);

// The rows are ascending.
bool id_column_remove_rows(IdColumn *ids, const int64_t *rows, int64_t count, const DataOptions *options, Error *error);

// Set `ids` in a zeroed one.
typedef struct {
    const IdColumn *ids;
    int64_t row, offset;
    int64_t buffer_offset, buffer_bytes;
    char buffer[4 * DATA_MAX_TEXT_BYTES];
} IdReader;

// The text ends with a NUL, and is valid until the next call.
bool id_reader_next(IdReader *reader, Span *id, Error *error);
