#include "runtime/data/loading/records.h"

#include "common/macros.h"
#include "runtime/data/loading/column_order.h"

#include <stdlib.h>

enum { PENDING_ARRAY_BYTES = 256 << 10 };

static bool copy_names(Records *records, const Span *names, int64_t count, Error *error) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < count; i++)
        bytes += names[i].length;
    if (!(records->names = allocate(count, sizeof *names, error)) || !(records->name_text = allocate(bytes, 1, error)))
        return false;
    char *put = records->name_text;
    for (int64_t i = 0; i < count; i++) {
        records->names[i] = (Span){put, names[i].length};
        put = mempcpy(put, names[i].text, names[i].length);
    }
    records->name_count = count;
    return true;
}

// Takes over the selection.
static bool add_binding(Records *records, Target *target, Selection selection, Error *error) {
    for (int64_t i = 0; i < selection.count; i++)
        records->is_read[selection.columns[i]] = true;
    const Reader *reader = selection.for_reader ? target->reader->code : target->plain_reader;
    Binding *binding = &records->bindings[records->binding_count++];
    *binding = (Binding){records, target, reader, .selection = selection};
    return !reader->open || reader->open(binding, error);
}

static bool bind_target(Records *records, Target *target, const Span *names, Error *error) {
    Selection selection = {0};
    if (!select_columns(target, names, records->name_count, &selection, error) ||
        !column_order_apply(records->source, target, names, records->name_count, &selection, error)) {
        free(selection.columns);
        return !target->used; // what the command does not read may be wrong
    }
    bool ok = true, wanted = false;
    if (selection.count == 0)
        hint_columns(records->source, target, names, records->name_count);
    else
        ok = source_claim(records->source, target, &wanted, error);
    if (ok && wanted)
        return add_binding(records, target, selection, error);
    free(selection.columns);
    return ok;
}

bool records_bind(Records *records, const Span *names, int64_t count, Error *error) {
    Source *source = records->source;
    Target *targets = source->dataset->targets;
    Span *trimmed = allocate(count, sizeof *trimmed, error);
    bool ok = trimmed && copy_names(records, names, count, error) &&
              (records->is_read = allocate(count, sizeof *records->is_read, error)) &&
              (records->bindings = allocate(source->dataset->target_count, sizeof *records->bindings, error));
    for (int64_t i = 0; ok && i < count; i++)
        trimmed[i] = span_trim(names[i]);
    for (Target *target = targets; ok && target < targets + source->dataset->target_count; target++)
        ok = !source_offers(source, target) || bind_target(records, target, trimmed, error);
    free(trimmed);
    return ok && (source->supplied > 0 || source_refuse_names(source, names, count, "columns", error));
}

bool records_bind_in_order(Records *records, Target *target, Error *error) {
    int64_t count = records->name_count = target->reader->column_count;
    Selection selection = {.count = count, .for_reader = true};
    if (!(records->names = allocate(count, sizeof *records->names, error)) ||
        !(records->is_read = allocate(count, sizeof *records->is_read, error)) ||
        !(records->bindings = allocate(1, sizeof *records->bindings, error)) ||
        !(selection.columns = allocate(count, sizeof *selection.columns, error)))
        return false;
    for (int64_t i = 0; i < count; i++) {
        records->names[i] = span_of(target->reader->columns[i]);
        selection.columns[i] = i;
    }
    return add_binding(records, target, selection, error);
}

bool records_take_scalar(const Records *records) {
    for (int64_t i = 0; i < records->binding_count; i++)
        if (target_is_scalar(records->bindings[i].target))
            return true;
    return false;
}

bool records_take_missing(const Records *records) {
    for (int64_t i = 0; i < records->binding_count; i++)
        if (!records->bindings[i].takes_blank_rows)
            return false;
    return true;
}

Target *records_target(const Records *records, int64_t index) {
    return index < records->binding_count ? records->bindings[index].target : NULL;
}

bool records_take_text(const Records *records, int64_t column) {
    for (const Binding *binding = records->bindings; binding < records->bindings + records->binding_count; binding++)
        for (int64_t i = 0; binding->reader->takes_any_text && i < binding->selection.count; i++)
            if (binding->selection.columns[i] == column)
                return true;
    return false;
}

bool records_name_place(const Records *records, int64_t line, Span column, Error *error) {
    if (records->source->row_name)
        return FAIL_WITHIN(error, "%s: column %s: ", records->source->row_name, describe_span(column).text);
    error_format_prefix(error, "row %jd, column %s: ", records->rows + 1, describe_span(column).text);
    if (line > 0)
        error_format_prefix(error, "line %jd, ", line);
    return false;
}

static bool blame_cell(Records *records, const Binding *binding, int64_t line, Error *error) {
    records->failed_column = binding->selection.columns[binding->item];
    if (records->source->row_name && binding->reader->names_own_files)
        return false;
    return records_name_place(records, line, records->names[records->failed_column], error);
}

bool records_add(Records *records, const Cell *cells, int64_t line, Error *error) {
    records->style.line = line;
    for (Binding *binding = records->bindings; binding < records->bindings + records->binding_count; binding++) {
        binding->item = 0;
        if (!binding->reader->read(binding, cells, error))
            return blame_cell(records, binding, line, error);
    }
    return origins_add_line(&records->source->dataset->origins, records->rows++, line, records->source->options, error);
}

static bool read_one_by_one(Binding *binding, const CellColumn *columns, int64_t first, int64_t count, Error *error) {
    Records *records = binding->records;
    for (int64_t row = first; row < first + count; row++, records->rows++) {
        for (int64_t i = 0; i < binding->selection.count; i++) {
            int64_t column = binding->selection.columns[i];
            records->placed[column] = cell_column_at(&columns[column], row);
        }
        binding->item = 0;
        if (!binding->reader->read(binding, records->placed, error))
            return blame_cell(records, binding, 0, error);
    }
    return true;
}

static bool may_take_arrays(const Binding *binding, const CellColumn *columns) {
    if (binding->selection.count == 1 && columns[binding->selection.columns[0]].cells)
        return binding->reader->take_cells && target_is_scalar(binding->target);
    for (int64_t i = 0; i < binding->selection.count; i++)
        if (columns[binding->selection.columns[i]].cells)
            return false;
    return binding->reader->take_arrays && !binding->target->column.ragged;
}

// Makes room for as many pending rows as make a long write, or for one.
static bool widen_pending(Binding *binding, Error *error) {
    int64_t row_bytes = binding->target->column.row_bytes, rows = MAX(PENDING_ARRAY_BYTES / MAX(row_bytes, 1), 1);
    if (binding->pending_capacity >= rows)
        return true;
    if (!binding_flush(binding, error))
        return false;
    free(binding->pending);
    binding->pending_capacity = rows;
    return (binding->pending = allocate(rows, row_bytes, error)) != NULL;
}

static bool read_arrays(Binding *binding, const CellColumn *columns, int64_t rows, Error *error) {
    const Reader *reader = binding->reader;
    const Cell *cells = columns[binding->selection.columns[0]].cells;
    if (!widen_pending(binding, error))
        return false;
    for (int64_t first = 0, count; first < rows; first += count) {
        int64_t room = binding->pending_capacity - binding->pending_rows;
        count = MIN(MIN(rows - first, room), READER_ROWS_AT_ONCE);
        bool is_taken = cells ? reader->take_cells(binding, cells + first, count)
                              : reader->take_arrays(binding, columns, first, count);
        if (is_taken)
            binding->records->rows += count;
        if (!(is_taken ? binding_add_rows(binding, count, error)
                       : read_one_by_one(binding, columns, first, count, error)))
            return false;
    }
    return true;
}

// One reader takes all the rows before the next starts.
bool records_add_columns(Records *records, const CellColumn *columns, int64_t rows, Error *error) {
    if (!records->placed && !(records->placed = allocate(records->name_count, sizeof *records->placed, error)))
        return false;
    int64_t rows_before = records->rows;
    for (Binding *binding = records->bindings; binding < records->bindings + records->binding_count; binding++) {
        records->rows = rows_before;
        if (!(may_take_arrays(binding, columns) ? read_arrays(binding, columns, rows, error)
                                                : read_one_by_one(binding, columns, 0, rows, error)))
            return false;
    }
    records->rows = rows_before + rows;
    return true;
}

bool records_finish(Records *records, Error *error) {
    for (Binding *binding = records->bindings; binding < records->bindings + records->binding_count; binding++)
        if (!binding_flush(binding, error) || (binding->reader->end && !binding->reader->end(binding, error)))
            return false;
    return number_style_settle(&records->style, error);
}

void records_close(Records *records) {
    for (int64_t i = 0; i < records->binding_count; i++) {
        Binding *binding = &records->bindings[i];
        if (binding->reader->close)
            binding->reader->close(binding);
        free(binding->selection.columns);
        free(binding->values);
        free(binding->pending);
    }
    free(records->bindings);
    free(records->is_read);
    free(records->names);
    free(records->name_text);
    free(records->placed);
    text_index_free(&records->places);
    text_index_free(&records->surveyed);
}
