#include "runtime/data/readers/plain_list.h"

#include "common/macros.h"

#include <stdlib.h>

static bool read_numbers(Span bytes, ElementType type, const Target *target, double *values, ListFit *fit,
                         Error *error) {
    int64_t count = bytes.length / type.bytes, filled = 0;
    if (!list_fit_flat(count, target->tensor, fit, error))
        return false;
    for (int64_t first = 0; first < count; first += MIN(fit->stretch, count)) {
        int64_t kept = MIN(fit->kept, count);
        elements_decode(type, bytes.text + first * type.bytes, kept, values + filled);
        filled += kept;
    }
    for (int64_t elements = row_elements(target->tensor, &fit->shape); filled < elements; filled++)
        values[filled] = (double)target->padding;
    return true;
}

static bool read_bytes(Span bytes, const Target *target, double *values, ListFit *fit, Error *error) {
    if (target->column.ragged ? target->column.type == DLC_U8 : bytes.length == target->column.row_elements)
        return read_numbers(bytes, element_type_of(DLC_U8), target, values, fit, error);
    if (target->column.ragged)
        return FAIL(error, "it is a string of bytes, which gives u8, not %s", describe_rows(target->tensor).text);
    return FAIL(error, "it is a string of %jd bytes, and %s needs one for each of its %jd values", bytes.length,
                describe_rows(target->tensor).text, target->column.row_elements);
}

static void print_numbers(FILE *text, const Cell *cell) {
    for (int64_t at = 0; at < cell->span.length; at += cell->element_bytes) {
        double value;
        elements_decode(cell_element(cell), cell->span.text + at, 1, &value);
        fprintf(text, "%.17g ", value);
    }
}

static bool has_flat_lists(const Cell *list) {
    for (const Cell *item = list->list.items; item < list->list.items + list->list.count; item++)
        if (item->kind == CELL_NUMBERS && item->span.length != item->element_bytes)
            return true;
    return false;
}

static int count_levels(const Cell *cell) {
    int inner = 0;
    for (int64_t i = 0; cell->kind == CELL_LIST && i < cell->list.count; i++)
        inner = MAX(inner, count_levels(&cell->list.items[i]));
    return cell->kind == CELL_LIST ? 1 + MAX(inner, has_flat_lists(cell)) : 0;
}

// `levels` of brackets are to open here. They tell a flat list of one number from that number.
static bool print_list(FILE *text, const Cell *cell, int levels, Error *error) {
    if (cell_is_missing(cell))
        return FAIL(error, "the list has a null in it");
    if (cell->kind != CELL_LIST && cell->kind != CELL_NUMBERS)
        return FAIL(error, "it is a list of %s, not of numbers",
                    cell_has_text(cell)       ? "strings"
                    : cell->kind == CELL_TIME ? "times"
                                              : "structs");
    fputs(levels > 0 ? "[" : "", text);
    if (cell->kind == CELL_NUMBERS)
        print_numbers(text, cell);
    for (int64_t i = 0; cell->kind == CELL_LIST && i < cell->list.count; i++)
        if (!print_list(text, &cell->list.items[i], levels - 1, error))
            return false;
    fputs(levels > 0 ? "] " : "", text);
    return true;
}

// Lists of lists go by way of text, so that the rules for their shapes stand once, in list.c.
static bool read_nested(const Cell *cell, const Target *target, double *values, ListFit *fit, Error *error) {
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        return FAIL(error, "out of memory");
    int levels = count_levels(cell);
    bool ok = print_list(stream, cell, levels + (levels + 1 == target->tensor->rank), error);
    ok = (fclose(stream) == 0 || FAIL(error, "out of memory")) && ok &&
         list_parse(span_trim((Span){text, (int64_t)length}), target->tensor, (double)target->padding, values, fit,
                    error);
    free(text);
    return ok;
}

bool read_list(const Cell *cell, const Target *target, double *values, ListFit *fit, Error *error) {
    switch (cell->kind) {
    case CELL_NUMBERS: return read_numbers(cell->span, cell_element(cell), target, values, fit, error);
    case CELL_BYTES: return read_bytes(cell->span, target, values, fit, error);
    case CELL_LIST: return read_nested(cell, target, values, fit, error);
    case CELL_TIME:
    case CELL_STRUCT: return FAIL(error, "it is a %s, not a list", cell->kind == CELL_TIME ? "time" : "struct");
    default: return list_parse(span_trim(cell->span), target->tensor, (double)target->padding, values, fit, error);
    }
}
