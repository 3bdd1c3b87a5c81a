#include "runtime/data/readers/plain_list.h"

#include "common/macros.h"
#include "runtime/data/values/number.h"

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
        Description room;
        if (value == floor(value) && value != 0 && fabs(value) < 0x1p63) {
            Span digits = number_spell_whole((uint64_t)fabs(value), value < 0, &room);
            fwrite_unlocked(digits.text, 1, digits.length, text);
            putc_unlocked(' ', text);
        } else {
            fprintf(text, "%.17g ", value);
        }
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
    if (cell_has_text(cell))
        return FAIL(error, "it is a list of strings, not of numbers");
    if (cell->kind != CELL_LIST && cell->kind != CELL_NUMBERS)
        return FAIL(error, "it is a list of %s, not of numbers", cell->kind == CELL_TIME ? "times" : "structs");
    fputs(levels > 0 ? "[" : "", text);
    if (cell->kind == CELL_NUMBERS)
        print_numbers(text, cell);
    for (int64_t i = 0; cell->kind == CELL_LIST && i < cell->list.count; i++)
        if (!print_list(text, &cell->list.items[i], levels - 1, error))
            return false;
    fputs(levels > 0 ? "] " : "", text);
    return true;
}

// Other lists of lists go by way of text, so that the rules for their shapes stand once, in list.c.
static bool read_nested(const Cell *cell, const Target *target, double *values, ListFit *fit, Error *error) {
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        return FAIL_OUT_OF_MEMORY(error);
    int levels = count_levels(cell);
    bool ok = print_list(stream, cell, levels + (levels + 1 == target->tensor->rank), error);
    ok = (fclose(stream) == 0 || FAIL_OUT_OF_MEMORY(error)) && ok &&
         list_parse(span_trim((Span){text, (int64_t)length}), target->tensor, (double)target->padding, values, fit,
                    error);
    free(text);
    return ok;
}

// Whether the lists at each level from `axis` on are as long as the shape says. If so, it has taken their numbers.
static bool take_block(const Cell *cell, const RowShape *shape, int64_t axis, int64_t rank, double **next) {
    int64_t length = shape->dims[axis];
    if (axis == rank - 1) {
        if (cell->kind != CELL_NUMBERS || cell->span.length != length * cell->element_bytes)
            return false;
        elements_decode(cell_element(cell), cell->span.text, length, *next);
        *next += length;
        return true;
    }
    bool fits = cell->kind == CELL_LIST && cell->list.count == length;
    for (int64_t i = 0; fits && i < length; i++)
        fits = take_block(&cell->list.items[i], shape, axis + 1, rank, next);
    return fits;
}

// The short cut for lists that need no padding and no cutting. Gives false for any others.
static bool read_block(const Cell *cell, const DlcTensor *tensor, double *values, ListFit *fit) {
    RowShape shape = row_bounds(tensor);
    const Cell *first = cell;
    for (int64_t axis = 0; axis < tensor->rank; axis++) {
        bool is_last = axis == tensor->rank - 1;
        if (first->kind != (is_last ? CELL_NUMBERS : CELL_LIST))
            return false;
        int64_t length = is_last ? first->span.length / first->element_bytes : first->list.count;
        if (length == 0 || length > shape.dims[axis])
            return false;
        shape.dims[axis] = axis_is_ragged(tensor, axis) ? length : shape.dims[axis];
        first = is_last ? NULL : first->list.items;
    }
    *fit = (ListFit){.shape = shape};
    return tensor->rank > 0 && take_block(cell, &shape, 0, tensor->rank, &values);
}

bool read_list(const Cell *cell, const Target *target, double *values, ListFit *fit, Error *error) {
    switch (cell->kind) {
    case CELL_NUMBERS: return read_numbers(cell->span, cell_element(cell), target, values, fit, error);
    case CELL_BYTES: return read_bytes(cell->span, target, values, fit, error);
    case CELL_LIST:
        return read_block(cell, target->tensor, values, fit) || read_nested(cell, target, values, fit, error);
    case CELL_TIME:
    case CELL_STRUCT: return FAIL(error, "it is a %s, not a list", cell->kind == CELL_TIME ? "time" : "struct");
    default: return list_parse(span_trim(cell->span), target->tensor, (double)target->padding, values, fit, error);
    }
}
