#include "runtime/data/records.h"

#include "common/bytes/bytes.h"
#include "common/macros.h"
#include "runtime/data/column_order.h"
#include "runtime/data/image_column.h"
#include "runtime/data/list.h"
#include "runtime/data/ragged_column.h"
#include "runtime/data/wordpiece.h"

#include <jansson.h>
#include <stdlib.h>

enum { PENDING_BYTES = 4096 };

typedef struct Binding {
    Target *target;
    Selection selection;
    Wordpiece *wordpiece;
    double *values; // one row
    ListFit fit;    // of that row
    RowCount pairs; // cells such as 1,5 that were read as two values
    bool has_decimal_commas;
    char *pending; // rows in the input's type, which go to its column together
    int64_t pending_rows, pending_capacity;
} Binding;

static bool copy_names(Records *records, const Span *names, int64_t count, Error *error) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < count; i++)
        bytes += names[i].length;
    if (!(records->names = allocate(count, sizeof *names, error)) || !(records->name_text = allocate(bytes, 1, error)))
        return false;
    char *put = records->name_text;
    for (records->name_count = 0; records->name_count < count; put += names[records->name_count++].length) {
        Span name = names[records->name_count];
        records->names[records->name_count] = (Span){memcpy(put, name.text, name.length), name.length};
    }
    return true;
}

static bool bind_target(Records *records, Target *target, const Span *names, Error *error) {
    Binding binding = {.target = target};
    bool wanted = false,
         ok = select_columns(target, names, records->name_count, &binding.selection, error) &&
              column_order_apply(records->source, target, names, records->name_count, &binding.selection, error);
    if (!ok)
        ok = !target->used;
    else if (binding.selection.count == 0)
        hint_columns(records->source, target, names, records->name_count);
    else
        ok = source_claim(records->source, target, &wanted, error);
    if (!ok || !wanted) {
        free(binding.selection.columns);
        return ok;
    }
    bool is_image = binding.selection.for_reader && target->reader->kind == DLC_READER_IMAGE;
    binding.values = allocate(is_image ? 0 : target->column.row_elements, sizeof *binding.values, error);
    binding.pending_capacity = MAX(PENDING_BYTES / MAX(target->column.row_bytes, 1), 1);
    binding.pending = allocate(is_image ? 0 : binding.pending_capacity, target->column.row_bytes, error);
    if (binding.selection.for_reader && !is_image)
        ok = (binding.wordpiece = wordpiece_new(target->reader, target->column.row_elements, error)) != NULL;
    records->bindings[records->binding_count++] = binding;
    return ok && binding.values && binding.pending;
}

bool records_bind(Records *records, const Span *names, int64_t count, Error *error) {
    Source *source = records->source;
    Target *targets = source->dataset->targets;
    Span *trimmed = allocate(count, sizeof *trimmed, error);
    bool ok = trimmed && copy_names(records, names, count, error) &&
              (records->bindings = allocate(source->dataset->target_count, sizeof *records->bindings, error));
    for (int64_t i = 0; ok && i < count; i++)
        trimmed[i] = span_trim(names[i]);
    for (Target *target = targets; ok && target < targets + source->dataset->target_count; target++)
        ok = !source_offers(source, target) || bind_target(records, target, trimmed, error);
    free(trimmed);
    return ok && (source->supplied > 0 || source_refuse_names(source, names, count, "columns", error));
}

bool records_take_scalar(const Records *records) {
    for (int64_t i = 0; i < records->binding_count; i++)
        if (target_is_scalar(records->bindings[i].target))
            return true;
    return false;
}

Target *records_target(const Records *records, int64_t index) {
    return index < records->binding_count ? records->bindings[index].target : NULL;
}

bool records_take_text(const Records *records, int64_t column) {
    for (const Binding *binding = records->bindings; binding < records->bindings + records->binding_count; binding++)
        for (int64_t i = 0; (binding->wordpiece || !binding->target->tensor) && i < binding->selection.count; i++)
            if (binding->selection.columns[i] == column)
                return true;
    return false;
}

// Counts the row that is being added.
static void count_row(const Records *records, RowCount *count) {
    if (count->rows++ == 0)
        count->first = describe_row(records->source, records->rows + 1);
}

static bool check_present(const Cell *cell, Error *error) {
    if (cell->kind == CELL_ABSENT || cell->kind == CELL_NULL)
        return FAIL(error, "the value is missing%s", cell->kind == CELL_NULL ? " (null)" : "");
    if (cell->kind == CELL_OBJECTS)
        return FAIL(error, "it describes the image's objects, and is an input by itself");
    return cell->kind != CELL_STRINGS || FAIL(error, "it is a list of strings, not of numbers");
}

static bool is_binary(const Cell *cell) {
    return cell->kind == CELL_FLOATS || cell->kind == CELL_INTEGERS;
}

static bool read_binary(const Cell *cell, ElementType type, const Target *target, double *values, ListFit *fit,
                        Error *error) {
    int64_t count = cell->span.length / type.bytes, filled = 0;
    if (!list_fit_flat(count, target->tensor, fit, error))
        return false;
    for (int64_t first = 0; first < count; first += MIN(fit->stretch, count)) {
        int64_t kept = MIN(fit->kept, count);
        elements_decode(type, cell->span.text + first * type.bytes, kept, values + filled);
        filled += kept;
    }
    for (int64_t elements = row_elements(target->tensor, &fit->shape); filled < elements; filled++)
        values[filled] = (double)target->padding;
    return true;
}

static ElementType binary_type(const Cell *cell) {
    return element_type_of(cell->kind == CELL_FLOATS ? DLC_F32 : DLC_I64);
}

// Gives the one number of a binary cell as text, so that it can be an id or a label.
static bool spell_binary(const Cell *cell, Description *spelled, Error *error) {
    ElementType type = binary_type(cell);
    if (cell->span.length != type.bytes)
        return FAIL(error, "it has %jd values, and one is needed", cell->span.length / type.bytes);
    union {
        float real;
        int64_t whole;
    } value;
    memcpy(&value, cell->span.text, type.bytes);
    if (cell->kind == CELL_FLOATS)
        snprintf(spelled->text, sizeof spelled->text, "%.9g", value.real);
    else
        snprintf(spelled->text, sizeof spelled->text, "%jd", value.whole);
    return true;
}

static bool read_id(Records *records, Target *target, const Cell *cell, Error *error) {
    Description spelled;
    if (!check_present(cell, error) || (is_binary(cell) && !spell_binary(cell, &spelled, error)))
        return false;
    Span id = is_binary(cell) ? span_of(spelled.text) : cell->kind == CELL_BARE ? span_trim(cell->span) : cell->span;
    if (cell->kind == CELL_BARE && id.length < cell->span.length)
        count_row(records, &target->trimmed_ids);
    return source_add_id(records->source, id,
                         cell->kind == CELL_STRING || cell->kind == CELL_BYTES || cell->kind == CELL_PATH ||
                             cell->kind == CELL_CLASS,
                         error);
}

static bool read_list(const Cell *cell, const Target *target, double *values, ListFit *fit, Error *error) {
    if (is_binary(cell))
        return read_binary(cell, binary_type(cell), target, values, fit, error);
    if (cell->kind != CELL_BYTES)
        return list_parse(span_trim(cell->span), target->tensor, (double)target->padding, values, fit, error);
    if (target->column.ragged ? target->column.type == DLC_U8 : cell->span.length == target->column.row_elements)
        return read_binary(cell, element_type_of(DLC_U8), target, values, fit, error);
    if (target->column.ragged)
        return FAIL(error, "it is a string of bytes, which gives u8, not %s", describe_rows(target->tensor).text);
    return FAIL(error, "it is a string of %jd bytes, and %s needs one for each of its %jd values", cell->span.length,
                describe_rows(target->tensor).text, target->column.row_elements);
}

// The usual cell of a table, which needs none of the care that others get.
static bool read_plain_number(const Records *records, const Cell *cell, double *value) {
    return cell->kind == CELL_BARE && number_scan_cell(cell->span, records->style.mark, value);
}

static bool read_scalar(Records *records, Target *target, const Cell *cell, Span name, double *value, Error *error) {
    Description spelled;
    if (is_binary(cell) && target->labels && !spell_binary(cell, &spelled, error))
        return false;
    Span text = !is_binary(cell) ? span_trim(cell->span) : target->labels ? span_of(spelled.text) : (Span){0};
    bool in_brackets = text.length > 0 && (*text.text == '[' || *text.text == '{');
    if (!text.text || (in_brackets && cell->kind != CELL_BYTES && (!target->labels || cell->kind == CELL_JSON)))
        return read_list(cell, target, value, &(ListFit){0}, error);
    NumberOutcome outcome = target->labels ? NUMBER_ABSENT : number_read(&records->style, text, value, error);
    if (outcome != NUMBER_ABSENT)
        return outcome == NUMBER_READ;
    if (text.length > 1 && names_match(text, name) && (!target->labels || target->learns_labels) &&
        (cell->kind == CELL_BARE || cell->kind == CELL_QUOTED))
        return FAIL(error, "%s repeats the header; give each table its own --data", describe_span(text).text);
    return target_label_number(records->source, target, text, records->rows + 1, value, error);
}

static bool read_run_item(Records *records, const Cell *cell, double *value, Error *error) {
    Description spelled;
    if (!check_present(cell, error) || (is_binary(cell) && !spell_binary(cell, &spelled, error)))
        return false;
    Span text = is_binary(cell) ? span_of(spelled.text) : span_trim(cell->span);
    NumberOutcome outcome = number_read(&records->style, text, value, error);
    if (outcome != NUMBER_ABSENT)
        return outcome == NUMBER_READ;
    return text.length ? FAIL(error, "%s is not a number", describe_span(text).text)
                       : FAIL(error, "the value is missing");
}

static bool is_blank(const Cell *cell) {
    return cell->kind == CELL_ABSENT || cell->kind == CELL_NULL || (!is_binary(cell) && !span_trim(cell->span).length);
}

// Sets `item` to the one of the selected columns that it fails at.
static bool read_run(Records *records, Binding *binding, const Cell *cells, int64_t *item, Error *error) {
    for (int64_t i = 0; i < binding->selection.count; i++) {
        const Cell *cell = &cells[binding->selection.columns[i]];
        if (!read_plain_number(records, cell, &binding->values[i]) &&
            !read_run_item(records, cell, &binding->values[i], error)) {
            *item = i;
            return false;
        }
    }
    return true;
}

// The same for a ragged row, which ends with its last cell that has a value.
static bool read_ragged_run(Records *records, Binding *binding, const Cell *cells, int64_t *item, Error *error) {
    const int64_t *columns = binding->selection.columns;
    int64_t count = binding->selection.count;
    while (count > 0 && is_blank(&cells[columns[count - 1]]))
        count--;
    if (!list_fit_flat(count, binding->target->tensor, &binding->fit, error))
        return false;
    for (*item = 0; *item < count; ++*item) {
        int64_t place = list_flat_place(&binding->fit, *item);
        if (place >= 0 && !read_run_item(records, &cells[columns[*item]], &binding->values[place], error))
            return false;
    }
    return true;
}

// Only the rest of the table shows whether "1,5" is a ragged list of one value or of two.
static bool read_list_in_table(Records *records, Binding *binding, const Cell *cell, Error *error) {
    const Target *target = binding->target;
    Span text = span_trim(cell->span);
    bool may_be_one = memchr(text.text, ',', text.length) &&
                      list_scan_number(text.text, span_end(text), ',', binding->values) == span_end(text);
    if (may_be_one && (records->style.mark == ',' || binding->has_decimal_commas))
        return list_fit_flat(1, target->tensor, &binding->fit, error);
    if (may_be_one)
        count_row(records, &binding->pairs);
    bool ok = read_list(cell, target, binding->values, &binding->fit, error);
    binding->has_decimal_commas |= binding->fit.has_decimal_commas;
    return ok;
}

static bool settle_pairs(const Records *records, const Binding *binding, Error *error) {
    const NumberStyle *style = &records->style;
    bool has_commas = style->mark ? style->mark == ',' : binding->has_decimal_commas || style->usual_mark == ',';
    return !binding->pairs.rows || !has_commas ||
           FAIL(error, "%s: %s has a list like 1,5, which may be one value or two; add --decimal , or --decimal .",
                binding->target->name, binding->pairs.first.text);
}

static bool read_cell(Records *records, Binding *binding, const Cell *cells, Error *error) {
    Target *target = binding->target;
    int64_t column = binding->selection.columns[0];
    if (cells[column].kind == CELL_OBJECTS) {
        ObjectPart part = (ObjectPart)cells[column].span.length;
        if (records->rows == 0 && !objects_check_target(records->source->dataset, target, part, error))
            return false;
        binding->fit.shape = objects_row_shape(records->objects, target);
        binding->fit.cut = target->column.ragged && binding->fit.shape.dims[0] < records->objects->count;
        return objects_fill_row(records->objects, part, records->source, target, records->rows + 1, binding->values,
                                error);
    }
    if (!check_present(&cells[column], error))
        return false;
    if (cells[column].kind == CELL_CLASS && target_is_scalar(target))
        return target_class_number(records->source, target, cells[column].span, false, binding->values, error);
    if (target_is_scalar(target))
        return (!target->labels && read_plain_number(records, &cells[column], binding->values)) ||
               read_scalar(records, target, &cells[column], records->names[column], binding->values, error);
    bool is_in_table = cells[column].kind == CELL_BARE || cells[column].kind == CELL_QUOTED;
    if (is_in_table && target->column.ragged && target->column.type == DLC_F32)
        return read_list_in_table(records, binding, &cells[column], error);
    return read_list(&cells[column], target, binding->values, &binding->fit, error);
}

static bool read_texts(const Records *records, Binding *binding, const Cell *cells, int64_t *item, Error *error) {
    for (*item = 0; *item < binding->selection.count; ++*item) {
        const Cell *cell = &cells[binding->selection.columns[*item]];
        if (cell->kind == CELL_STRINGS || is_binary(cell) || (cell->kind == CELL_JSON && !is_number(cell->span)))
            return FAIL(error, "it is not one text");
        if (!check_present(cell, error) || !wordpiece_split(binding->wordpiece, (int)*item, cell->span, error))
            return false;
    }
    Target *target = binding->target;
    bool is_cut;
    int64_t length = wordpiece_join(binding->wordpiece, binding->selection.count, binding->values, &is_cut);
    binding->fit.shape.dims[0] = length;
    if (!target->column.ragged)
        wordpiece_pad(binding->wordpiece, binding->values, length);
    if (is_cut)
        count_row(records, &target->cut_texts);
    *item = 0;
    return true;
}

static bool read_image(const Records *records, Target *target, const Cell *cell, Error *error) {
    Source *source = records->source;
    if (cell->kind == CELL_STRINGS || is_binary(cell) || cell->kind == CELL_JSON)
        return FAIL(error, "it is not the path of an image, nor its bytes");
    if (!check_present(cell, error))
        return false;
    if (cell->kind == CELL_BYTES)
        return image_column_add_part(source, target,
                                     window_extent_of(records->window, cell->span.text, cell->span.length),
                                     records->rows + 1, error);
    return image_column_add_file(source, target, cell->kind == CELL_PATH ? NULL : source->path,
                                 cell->kind == CELL_BARE ? span_trim(cell->span) : cell->span, error);
}

static bool flush_pending(Binding *binding, Error *error) {
    int64_t rows = binding->pending_rows;
    binding->pending_rows = 0;
    return rows == 0 || column_append(&binding->target->column, binding->pending, rows, error);
}

static bool add_values(Records *records, Binding *binding, const Cell *cells, int64_t *item, Error *error) {
    Target *target = binding->target;
    if (!target->tensor)
        return read_id(records, target, &cells[binding->selection.columns[0]], error);
    if (binding->selection.for_reader && !binding->wordpiece)
        return read_image(records, target, &cells[binding->selection.columns[0]], error);
    bool is_run = binding->selection.count > 1 && !binding->wordpiece;
    if (!(binding->wordpiece ? read_texts(records, binding, cells, item, error)
          : is_run ? (target->column.ragged ? read_ragged_run : read_run)(records, binding, cells, item, error)
                   : read_cell(records, binding, cells, error)))
        return false;
    if (binding->fit.cut)
        count_row(records, &target->cut_lists);
    if (binding->fit.padded)
        count_row(records, &target->padded_lists);
    Column *column = &target->column;
    int64_t elements = column->ragged ? row_elements(target->tensor, &binding->fit.shape) : column->row_elements;
    int64_t fitted = elements_encode(binding->values, elements, column->type,
                                     binding->pending + binding->pending_rows * column->row_bytes);
    if (fitted < elements) {
        *item = is_run ? fitted : 0;
        return element_refuse(binding->values[fitted], column->type, error);
    }
    bool is_finite = true;
    for (int64_t i = 0; column->type == DLC_F32 && i < elements; i++)
        is_finite &= isfinite(binding->values[i]) != 0;
    if (!is_finite)
        count_row(records, &target->non_finite);
    if (column->ragged)
        return ragged_column_append(column, binding->pending, &binding->fit.shape, error);
    return ++binding->pending_rows < binding->pending_capacity || flush_pending(binding, error);
}

static bool name_place(const Records *records, int64_t line, Span column, Error *error) {
    if (records->source->row_name) // and an error in an image names its file already
        return !strstr(error->message, records->source->row_name) &&
               FAIL_WITHIN(error, "%s: column %s: ", records->source->row_name, describe_span(column).text);
    error_format_prefix(error, "row %jd, column %s: ", records->rows + 1, describe_span(column).text);
    return line > 0 && FAIL_WITHIN(error, "line %jd, ", line);
}

bool records_add(Records *records, const Cell *cells, int64_t line, Error *error) {
    records->style.line = line;
    for (Binding *binding = records->bindings; binding < records->bindings + records->binding_count; binding++) {
        int64_t item = 0;
        if (add_values(records, binding, cells, &item, error))
            continue;
        records->failed_column = binding->selection.columns[item];
        return name_place(records, line, records->names[records->failed_column], error);
    }
    return origins_add_line(&records->source->dataset->origins, records->rows++, line, records->source->options, error);
}

// Only the columns that are read get a place, so a row's time does not depend on the size of the first row.
static bool bind_named(Records *records, const Span *names, int64_t count, Error *error) {
    if (!records_bind(records, names, count, error) ||
        !(records->placed = allocate(count, sizeof *records->placed, error)))
        return false;
    records->places = json_object();
    for (const Binding *binding = records->bindings; binding < records->bindings + records->binding_count; binding++)
        for (int64_t i = 0; i < binding->selection.count; i++) {
            int64_t column = binding->selection.columns[i];
            Span name = names[column];
            if (json_object_setn_new_nocheck(records->places, name.text, name.length, json_integer(column)) != 0)
                return FAIL(error, "out of memory");
        }
    return true;
}

bool records_add_named(Records *records, const NamedCells *row, int64_t line, Error *error) {
    const Span *names = row->names;
    if (!records->places && !bind_named(records, names, row->count, error))
        return false;
    for (const Binding *binding = records->bindings; binding < records->bindings + records->binding_count; binding++)
        for (int64_t i = 0; i < binding->selection.count; i++)
            records->placed[binding->selection.columns[i]] = (Cell){.kind = CELL_ABSENT};
    for (int64_t i = 0; i < row->count; i++) {
        json_t *place = json_object_getn(records->places, names[i].text, names[i].length);
        Cell *cell = place ? &records->placed[json_integer_value(place)] : NULL;
        if (cell && cell->kind != CELL_ABSENT) {
            error_format(error, "the name occurs twice");
            return name_place(records, line, names[i], error);
        }
        if (cell)
            *cell = row->cells[i];
    }
    return records_add(records, records->placed, line, error);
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

bool records_finish(Records *records, Error *error) {
    for (int64_t i = 0; i < records->binding_count; i++)
        if (!flush_pending(&records->bindings[i], error) || !settle_pairs(records, &records->bindings[i], error))
            return false;
    return number_style_settle(&records->style, error);
}

void records_close(Records *records) {
    for (int64_t i = 0; i < records->binding_count; i++) {
        free(records->bindings[i].selection.columns);
        wordpiece_free(records->bindings[i].wordpiece);
        free(records->bindings[i].values);
        free(records->bindings[i].pending);
    }
    free(records->bindings);
    free(records->names);
    free(records->name_text);
    free(records->placed);
    json_decref(records->places);
}
