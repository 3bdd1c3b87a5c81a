#include "runtime/data/values/cell.h"

#include "common/bytes/bounds.h"
#include "common/bytes/bytes.h"
#include "runtime/data/values/number.h"

#include <stdlib.h>

bool cell_check_present(const Cell *cell, Error *error) {
    return !cell_is_missing(cell) || FAIL(error, "the value is missing%s", cell->kind == CELL_NULL ? " (null)" : "");
}

static Span spell_number(ElementType type, const char *bytes, Description *room) {
    double value;
    elements_decode(type, bytes, 1, &value);
    if (kind_is_float(type.kind))
        return number_spell(value, type.bytes < (int)sizeof(double), room);
    if (type.bytes < (int)sizeof(int64_t))
        return number_spell_whole((uint64_t)fabs(value), value < 0, room);
    uint64_t bits = load_little(bytes, sizeof bits);
    return number_spell_whole(value < 0 ? -bits : bits, value < 0, room);
}

bool cell_spell(const Cell *cell, Description *room, Span *text, Error *error) {
    switch (cell->kind) {
    case CELL_NUMBERS:
        if (cell->span.length != cell->element_bytes)
            return FAIL(error, "it has %jd values, and one is needed", cell->span.length / cell->element_bytes);
        *text = spell_number(cell_element(cell), cell->span.text, room);
        return true;
    case CELL_TIME: *text = instant_spell(cell->time, room); return true;
    case CELL_LIST:
        if (cell->list.count == 1)
            return cell_spell(cell->list.items, room, text, error);
        return FAIL(error, "it is a list of %jd values, and one is needed", cell->list.count);
    case CELL_STRUCT: return FAIL(error, "it is a struct, and one value is needed");
    case CELL_OBJECTS: return FAIL(error, "it describes the image's objects, and is an input by itself");
    case CELL_ABSENT:
    case CELL_NULL:
    case CELL_BARE:
    case CELL_QUOTED:
    case CELL_JSON:
    case CELL_STRING:
    case CELL_PATH:
    case CELL_CLASS:
    case CELL_BYTES: break;
    }
    *text = cell->span;
    return cell_check_present(cell, error);
}

bool named_cells_add(NamedCells *row, Span name, Cell cell, Error *error) {
    if (row->count == DATA_MAX_COLUMNS)
        return FAIL(error, "the row has more than the limit of %d columns", DATA_MAX_COLUMNS);
    if (!RESERVE(row->names, row->name_capacity, row->count + 1, error) ||
        !RESERVE(row->cells, row->cell_capacity, row->count + 1, error))
        return false;
    row->names[row->count] = name;
    row->cells[row->count++] = cell;
    return true;
}

void named_cells_free(NamedCells *row) {
    free(row->names);
    free(row->cells);
}

const Cell *named_cells_find(const NamedCells *row, const char *name) {
    for (int64_t i = 0; i < row->count; i++)
        if (span_is(row->names[i], name))
            return &row->cells[i];
    return NULL;
}
