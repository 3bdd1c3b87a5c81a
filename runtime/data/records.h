// Turns rows of cells, as tables, JSON and TFRecord give them, into rows of the inputs.
#pragma once

#include "common/bytes/window.h"
#include "runtime/data/image_objects.h"
#include "runtime/data/number.h"
#include "runtime/data/selection.h"

typedef enum {
    CELL_ABSENT,
    CELL_BARE,     // a table's text, with any spaces around it. It lies in a Window.
    CELL_QUOTED,   // a table's text, without the quotes around it
    CELL_STRING,   // JSON's, decoded
    CELL_JSON,     // any other value, as it is written
    CELL_NULL,     // JSON's null, or a feature without values
    CELL_FLOATS,   // the span's bytes are floats
    CELL_INTEGERS, // or int64s
    CELL_BYTES,    // one string of a feature
    CELL_STRINGS,  // several: the span's bytes are Spans
    CELL_PATH,     // of a file that was found, unlike a path in a table, which starts from the table's folder
    CELL_CLASS,    // a label, even if it looks like a number
    CELL_OBJECTS,  // a column of Records.objects: see objects_cell
} CellKind;

typedef struct {
    Span span;
    CellKind kind;
} Cell;

static inline Cell objects_cell(ObjectPart part) {
    return (Cell){{"", part}, CELL_OBJECTS};
}

// Set `source` and `style` in a zeroed one.
typedef struct {
    Source *source;
    NumberStyle style;
    const Objects *objects; // of the row being added, if it has CELL_OBJECTS
    const Window *window;   // that CELL_BYTES lie in
    int64_t rows;
    int64_t failed_column; // where records_add last failed

    Span *names;
    int64_t name_count;
    char *name_text;
    struct Binding *bindings;
    int64_t binding_count;

    // For records that name their own cells.
    struct json_t *places; // from a name to its position
    Cell *placed;
} Records;

// Finds the inputs' columns among the names, which are copied. Fails if the file has nothing for the program.
bool records_bind(Records *records, const Span *names, int64_t count, Error *error);

// Whether what was bound includes an input with one value a row.
bool records_take_scalar(const Records *records);

// The targets that were bound, from 0 on. NULL after the last.
Target *records_target(const Records *records, int64_t index);

// Whether the column is read as free text: as ids, or by a tokeniser.
bool records_take_text(const Records *records, int64_t column);

// Adds a row, with a cell for each name. `line` is for messages, and is 0 if the format has no lines.
bool records_add(Records *records, const Cell *cells, int64_t line, Error *error);

// A row whose cells have their own names, in any order.
typedef struct {
    Span *names;
    Cell *cells;
    int64_t count, name_capacity, cell_capacity;
} NamedCells;

bool named_cells_add(NamedCells *row, Span name, Cell cell, Error *error);
void named_cells_free(NamedCells *row);

// The first such row binds.
bool records_add_named(Records *records, const NamedCells *row, int64_t line, Error *error);

// Call after the last row.
bool records_finish(Records *records, Error *error);

void records_close(Records *records);
