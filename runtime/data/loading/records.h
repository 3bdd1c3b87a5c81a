// Where formats meet readers. A format binds its names, and then adds its cells: a row at a time, or as columns of
// many.
#pragma once

#include "common/bytes/text_index.h"
#include "common/bytes/window.h"
#include "runtime/data/loading/reader.h"
#include "runtime/data/values/number.h"

// Set `source` and `style` in a zeroed one.
struct Records {
    Source *source;
    NumberStyle style;
    const Window *window; // that CELL_BYTES lie in as the file has them; or NULL, and then images are copied
    int64_t rows;
    int64_t failed_column; // where adding last failed

    Span *names;
    int64_t name_count;
    char *name_text;
    Binding *bindings;
    int64_t binding_count;
    bool *is_read; // by column

    Cell *placed; // a row, in the order of the names

    // For rows that name their own cells: see named_rows.c.
    TextIndex places, surveyed;
    enum { SURVEY_NONE, SURVEY_GOING_ON, SURVEY_HAS_ENOUGH, SURVEY_DONE } survey;
    int64_t later_names;
};

// Finds the inputs' columns among the names, which are copied. Fails if the file has nothing for the program.
bool records_bind(Records *records, const Span *names, int64_t count, Error *error);

// The same for columns that are just those of one target's reader, which the caller has claimed.
bool records_bind_in_order(Records *records, Target *target, Error *error);

// Whether any reader takes the column. The cells of the others are never looked at.
static inline bool records_read_column(const Records *records, int64_t column) {
    return records->is_read[column];
}

// Whether what was bound includes an input with one value a row.
bool records_take_scalar(const Records *records);

// Whether a row in which every value is missing could be read.
bool records_take_missing(const Records *records);

// The targets that were bound, from 0 on. NULL after the last.
Target *records_target(const Records *records, int64_t index);

// Whether the column is read as free text, as ids are, or by a tokeniser.
bool records_take_text(const Records *records, int64_t column);

// Adds a row, with a cell for each name. `line` is for messages, and is 0 if the format has no lines.
bool records_add(Records *records, const Cell *cells, int64_t line, Error *error);

// The same for a row whose cells have their own names. Such rows bind by themselves.
bool records_add_named(Records *records, const NamedCells *row, int64_t line, Error *error);

// Whether those rows have so far been looked at only for their names, and must now be added again from the first.
// Ask after the last, or as soon as records_have_seen_enough.
bool records_start_again(Records *records);

static inline bool records_have_seen_enough(const Records *records) {
    return records->survey == SURVEY_HAS_ENOUGH;
}

// Puts the row being added, and a column, before an error's message. Gives false.
bool records_name_place(const Records *records, int64_t line, Span column, Error *error);

// Adds rows, with a column for each name. Nothing is kept of them, so a file may come in blocks of any size.
bool records_add_columns(Records *records, const CellColumn *columns, int64_t rows, Error *error);

// Call after the last row.
bool records_finish(Records *records, Error *error);

void records_close(Records *records);
