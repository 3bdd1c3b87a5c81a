// What formats yield and readers take: a cell, which is one column's value in one row, and columns of those.
#pragma once

#include "common/bytes/span.h"
#include "runtime/data/values/element.h"
#include "runtime/data/values/instant.h"

typedef enum {
    CELL_ABSENT, // the row does not have the column
    CELL_NULL,

    // Text, in `span`. In the first three, the characters may spell anything, such as a number or a list.
    CELL_BARE,   // a table's, with any spaces around it. It lies in a Window.
    CELL_QUOTED, // a table's, without the quotes around it
    CELL_JSON,   // a JSON value other than a string or null, as it is written
    CELL_STRING, // one that its format marks as text
    CELL_PATH,   // of a file that was found, unlike a path in a table, which starts from the table's folder
    CELL_CLASS,  // a label, even if it looks like a number
    CELL_BYTES,  // perhaps not text at all, but an image or a row of u8

    CELL_NUMBERS, // one, or a flat list: `span` has their bytes, little-endian and at any alignment
    CELL_TIME,
    CELL_LIST, // of anything else, or with nulls in it
    CELL_STRUCT,
    CELL_OBJECTS, // one of the columns that describe the objects on an image
} CellKind;

typedef struct Cell {
    union {
        Span span;
        Instant time;
        struct {
            const struct Cell *items;
            int64_t count;
        } list;
        const struct NamedCells *fields;
        struct {
            const struct Objects *all;
            int part; // ObjectPart
        } objects;
    };
    CellKind kind;
    uint8_t element_kind, element_bytes; // of CELL_NUMBERS
} Cell;

static inline Cell cell_of(CellKind kind, Span span) {
    return (Cell){.span = span, .kind = kind};
}

// The same in place. A compiler builds a whole cell on the stack first, which in a parser's inner loop costs a third
// more.
static inline void cell_set(Cell *cell, CellKind kind, Span span) {
    cell->span = span;
    cell->kind = kind;
}

static inline Cell cell_of_numbers(ElementType type, const void *bytes, int64_t count) {
    return (Cell){.span = {bytes, count * type.bytes}, CELL_NUMBERS, (uint8_t)type.kind, (uint8_t)type.bytes};
}

static inline ElementType cell_element(const Cell *cell) {
    return (ElementType){(ElementKind)cell->element_kind, cell->element_bytes, false};
}

static inline bool cell_is_missing(const Cell *cell) {
    return cell->kind == CELL_ABSENT || cell->kind == CELL_NULL;
}

static inline bool cell_has_text(const Cell *cell) {
    return cell->kind >= CELL_BARE && cell->kind <= CELL_BYTES;
}

static inline bool cell_is_in_table(const Cell *cell) {
    return cell->kind == CELL_BARE || cell->kind == CELL_QUOTED;
}

// Fails for a missing value.
bool cell_check_present(const Cell *cell, Error *error);

// One value as text: a number in the fewest digits that read back alike, and a time as ISO 8601 has it. The text may
// lie in `room`. Fails for a cell that holds no value, or several.
bool cell_spell(const Cell *cell, Description *room, Span *text, Error *error);

// Cells with names of their own, in any order: the members of a struct, or a row of a format that has no header.
typedef struct NamedCells {
    Span *names;
    Cell *cells;
    int64_t count, name_capacity, cell_capacity;
} NamedCells;

bool named_cells_add(NamedCells *row, Span name, Cell cell, Error *error);
void named_cells_free(NamedCells *row);

// NULL if there is none with that name.
const Cell *named_cells_find(const NamedCells *row, const char *name);

// One column of some rows. Numbers are best given as an array, which readers convert many at a time.
typedef struct {
    const Cell *cells; // one for each row; or NULL, for the array
    const void *numbers;
    ElementType element; // little-endian
    int64_t width;       // the numbers in each row: 1, or the length of lists that are all as long
    const bool *is_null; // by row, or NULL if none is. Such a row has its place in the array all the same.
} CellColumn;

static inline Cell cell_column_at(const CellColumn *column, int64_t row) {
    if (column->cells)
        return column->cells[row];
    if (column->is_null && column->is_null[row])
        return (Cell){.kind = CELL_NULL};
    const char *numbers = (const char *)column->numbers + row * column->width * column->element.bytes;
    return cell_of_numbers(column->element, numbers, column->width);
}
