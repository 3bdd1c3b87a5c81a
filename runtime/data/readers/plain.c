// An input that is its columns' values: a number or a text label, a list in one cell, or a run of columns.
#include "common/macros.h"
#include "runtime/data/images/image_support.h"
#include "runtime/data/readers/plain_advice.h"
#include "runtime/data/readers/plain_list.h"
#include "runtime/data/values/conversion.h"

#include <stdlib.h>

// Only the rest of a table shows whether "1,5" is a ragged list of one value or of two.
typedef struct {
    Occurrences pairs; // such cells that were read as two values
    bool has_decimal_commas;
} Commas;

static bool open_plain(Binding *binding, Error *error) {
    return binding_allocate_row(binding, error) && (binding->state = allocate(1, sizeof(Commas), error));
}

static void close_plain(Binding *binding) {
    free(binding->state);
}

// The usual cell of a table, which needs none of the care that others get.
static bool read_plain_number(const Records *records, const Cell *cell, double *value) {
    return cell->kind == CELL_BARE && number_scan_cell(cell->span, records->style.mark, value);
}

static bool holds_list(const Cell *cell, Span text, const Target *target) {
    if (cell->kind == CELL_NUMBERS)
        return !target->labels;
    if (!cell_has_text(cell) || cell->kind == CELL_BYTES)
        return cell->kind == CELL_LIST && cell->list.count != 1;
    return text.length > 0 && (*text.text == '[' || *text.text == '{') && (!target->labels || cell->kind == CELL_JSON);
}

static bool read_scalar(Binding *binding, const Cell *cell, Error *error) {
    Records *records = binding->records;
    Target *target = binding->target;
    double *value = binding->values;
    if (cell->kind == CELL_CLASS)
        return target_class_number(records->source, target, cell->span, false, value, error);
    Span text = cell_has_text(cell) ? span_trim(cell->span) : (Span){"", 0};
    if (holds_list(cell, text, target))
        return read_list(cell, target, value, &(ListFit){0}, error);
    Description room;
    if (!cell_has_text(cell) && !cell_spell(cell, &room, &text, error))
        return false;
    text = cell->kind == CELL_LIST ? span_trim(text) : text;
    NumberOutcome outcome = target->labels ? NUMBER_ABSENT : number_read(&records->style, text, value, error);
    if (outcome != NUMBER_ABSENT)
        return outcome == NUMBER_READ;
    if (text.length > 1 && names_match(text, records->names[binding->selection.columns[0]]) &&
        (!target->labels || target->learns_labels) && cell_is_in_table(cell))
        return FAIL(error, "%s repeats the header; give each table its own --data", describe_span(text).text);
    return target_label_number(records->source, target, text, records->rows + 1, value, error);
}

static bool read_run_item(Records *records, const Cell *cell, double *value, Error *error) {
    if (cell->kind == CELL_NUMBERS && cell->span.length == cell->element_bytes) {
        elements_decode(cell_element(cell), cell->span.text, 1, value);
        return true;
    }
    Description room;
    Span text;
    if (!cell_spell(cell, &room, &text, error))
        return false;
    text = span_trim(text);
    NumberOutcome outcome = number_read(&records->style, text, value, error);
    if (outcome != NUMBER_ABSENT)
        return outcome == NUMBER_READ;
    return text.length ? FAIL(error, "%s is not a number", describe_span(text).text)
                       : FAIL(error, "the value is missing");
}

static bool read_run(Binding *binding, const Cell *cells, Error *error) {
    Records *records = binding->records;
    const Selection selection = binding->selection;
    double *values = binding->values;
    for (int64_t i = 0; i < selection.count; i++) {
        const Cell *cell = &cells[selection.columns[i]];
        if (!read_plain_number(records, cell, &values[i]) && !read_run_item(records, cell, &values[i], error)) {
            binding->item = i;
            return false;
        }
    }
    return true;
}

static bool is_blank(const Cell *cell) {
    return cell_is_missing(cell) || (cell_has_text(cell) && !span_trim(cell->span).length);
}

// A ragged row ends with its last cell that has a value.
static bool read_ragged_run(Binding *binding, const Cell *cells, Error *error) {
    int64_t count = binding->selection.count;
    while (count > 0 && is_blank(binding_cell(binding, cells, count - 1)))
        count--;
    if (!list_fit_flat(count, binding->target->tensor, &binding->fit, error))
        return false;
    for (int64_t i = 0; i < count; i++) {
        int64_t place = list_flat_place(&binding->fit, i);
        binding->item = i;
        if (place >= 0 &&
            !read_run_item(binding->records, binding_cell(binding, cells, i), &binding->values[place], error))
            return false;
    }
    return true;
}

static bool read_list_in_table(Binding *binding, const Cell *cell, Error *error) {
    const Target *target = binding->target;
    Commas *commas = binding->state;
    Span text = span_trim(cell->span);
    bool may_be_one = memchr(text.text, ',', text.length) &&
                      list_scan_number(text.text, span_end(text), ',', binding->values) == span_end(text);
    if (may_be_one && (binding->records->style.mark == ',' || commas->has_decimal_commas))
        return list_fit_flat(1, target->tensor, &binding->fit, error);
    if (may_be_one)
        binding_count_row(binding, &commas->pairs);
    bool ok = read_list(cell, target, binding->values, &binding->fit, error);
    commas->has_decimal_commas |= binding->fit.has_decimal_commas;
    return ok;
}

static bool settle_pairs(Binding *binding, Error *error) {
    const NumberStyle *style = &binding->records->style;
    const Commas *commas = binding->state;
    bool has_commas = style->mark ? style->mark == ',' : commas->has_decimal_commas || style->usual_mark == ',';
    return !commas->pairs.count || !has_commas ||
           FAIL(error, "%s: %s has a list like 1,5, which may be one value or two; add --decimal , or --decimal .",
                binding->target->name, commas->pairs.first.text);
}

static bool read_cell(Binding *binding, const Cell *cell, Error *error) {
    const Target *target = binding->target;
    const Records *records = binding->records;
    bool is_scalar = target->column.row_elements == 1 && !target->column.ragged;
    if (is_scalar && !target->labels && read_plain_number(records, cell, binding->values))
        return true;
    if (cell->kind == CELL_NUMBERS && !target->labels && !target->column.ragged &&
        cell->span.length == target->column.row_elements * cell->element_bytes) {
        binding->fit.cut = binding->fit.padded = false;
        elements_decode(cell_element(cell), cell->span.text, target->column.row_elements, binding->values);
        return true;
    }
    if (cell->kind == CELL_OBJECTS)
        return records->source->dataset->request.images->read_objects(binding, cell, error);
    if (cell_is_missing(cell))
        return cell_check_present(cell, error);
    if (is_scalar)
        return read_scalar(binding, cell, error);
    if (cell_is_in_table(cell) && target->column.ragged && target->column.type == DLC_F32)
        return read_list_in_table(binding, cell, error);
    return read_list(cell, target, binding->values, &binding->fit, error);
}

static bool read_selected(Binding *binding, const Cell *cells, Error *error) {
    if (binding->selection.count == 1)
        return read_cell(binding, binding_cell(binding, cells, 0), error);
    return binding->target->column.ragged ? read_ragged_run(binding, cells, error) : read_run(binding, cells, error);
}

static bool read_plain(Binding *binding, const Cell *cells, Error *error) {
    if (read_selected(binding, cells, error) && binding_add_values(binding, error))
        return true;
    bool takes_single_values = binding->selection.count == binding->target->column.row_elements;
    if (takes_single_values && !binding->target->column.ragged)
        advise_reader(binding, binding_cell(binding, cells, binding->item), error);
    return false;
}

// It is inlined for each size of element.
static inline void scatter(const char *values, int64_t rows, int64_t bytes, int64_t row_bytes, char *place) {
#pragma GCC unroll 4
    for (int64_t row = 0; row < rows; row++)
        memcpy(place + row * row_bytes, values + row * bytes, bytes);
}

// Puts one column of a run in its place in each row.
static bool convert_run_item(const Binding *binding, int64_t item, ElementType element, const char *numbers,
                             int64_t rows) {
    const Column *column = &binding->target->column;
    int64_t bytes = dlc_type_bytes(column->type), row_bytes = column->row_bytes;
    char *place = (char *)binding_next_row(binding) + item * bytes;
    int64_t converted[READER_ROWS_AT_ONCE];
    if (!elements_convert(element, numbers, rows, column->type, converted))
        return false;
    if (bytes == 1)
        scatter((const char *)converted, rows, 1, row_bytes, place);
    else if (bytes == 4)
        scatter((const char *)converted, rows, 4, row_bytes, place);
    else
        scatter((const char *)converted, rows, bytes, row_bytes, place);
    return true;
}

static bool take_arrays(Binding *binding, const CellColumn *columns, int64_t first, int64_t rows) {
    const Column *column = &binding->target->column;
    int64_t items = binding->selection.count, elements = rows * column->row_elements;
    for (int64_t item = 0; item < items; item++) {
        const CellColumn *array = &columns[binding->selection.columns[item]];
        if (binding->target->labels || array->width * items != column->row_elements ||
            (array->is_null && memchr(array->is_null + first, true, rows)))
            return false;
        const char *numbers = (const char *)array->numbers + first * array->width * array->element.bytes;
        if (!(items == 1 ? elements_convert(array->element, numbers, elements, column->type, binding_next_row(binding))
                         : convert_run_item(binding, item, array->element, numbers, rows)))
            return false;
    }
    return column->type != DLC_F32 || floats_are_finite(binding_next_row(binding), elements);
}

// Labels that are known already. Equal texts of a dictionary lie in one place, which saves looking most of them up.
static bool take_labels(Binding *binding, const Cell *cells, int64_t rows) {
    enum { REMEMBERED = 61 };
    struct {
        Span text;
        double number;
    } seen[REMEMBERED] = {0};
    double numbers[READER_ROWS_AT_ONCE];
    const Target *target = binding->target;
    if (!target->labels)
        return false;
    for (int64_t row = 0; row < rows; row++) {
        Span text = cells[row].span;
        if (cells[row].kind != CELL_STRING || text.length == 0)
            return false;
        uint32_t slot = (uint32_t)(uintptr_t)text.text % REMEMBERED;
        if (seen[slot].text.text != text.text || seen[slot].text.length != text.length) {
            seen[slot].text = text;
            if ((seen[slot].number = (double)label_map_number(target->labels, span_trim(text))) < 0)
                return false;
        }
        numbers[row] = seen[slot].number;
    }
    return elements_encode(numbers, rows, target->column.type, binding_next_row(binding)) == rows;
}

const Reader plain_reader = {.open = open_plain,
                             .read = read_plain,
                             .end = settle_pairs,
                             .close = close_plain,
                             .take_arrays = take_arrays,
                             .take_cells = take_labels};
