// Rows whose cells have their own names. Usually the first row has them all. But Spark and TensorFlow leave a missing
// value out, so if a reader that takes those lacks a column, the rows are first gone through only for their names.
#include "runtime/data/loading/records.h"

#include <stdlib.h>

enum { MOST_LATER_NAMES = 4096 }; // that are taken from the rows after the first

static bool lacks_columns(const Records *records, const Span *names, int64_t count) {
    const Dataset *dataset = records->source->dataset;
    bool lacks = false;
    for (const Target *target = dataset->targets; target < dataset->targets + dataset->target_count; target++) {
        if (!target->used || !target->reader || !source_offers(records->source, target) ||
            !target->reader->code->takes_missing)
            continue;
        Selection selection = {0};
        Error ignored;
        lacks |= !select_columns(target, names, count, &selection, &ignored) || selection.count == 0;
        free(selection.columns);
    }
    return lacks;
}

// For free(), or NULL.
static Span *list_surveyed(const Records *records, Error *error) {
    Span *names = allocate(text_index_count(&records->surveyed), sizeof *names, error);
    for (const TextItem *item = NULL; names && (item = text_index_next(&records->surveyed, item));)
        names[item->number] = item->key;
    return names;
}

static bool survey_row(Records *records, const NamedCells *row, Error *error) {
    int64_t known = text_index_count(&records->surveyed), count = known;
    for (int64_t i = 0; i < row->count; i++)
        if (!text_index_find(&records->surveyed, row->names[i]) &&
            !text_index_put(&records->surveyed, row->names[i], count++, error))
            return false;
    if (count == known)
        return true;
    records->later_names += known > 0 ? count - known : 0;
    Span *names = list_surveyed(records, error);
    if (!names)
        return false;
    if (records->later_names > MOST_LATER_NAMES || !lacks_columns(records, names, count))
        records->survey = SURVEY_HAS_ENOUGH;
    free(names);
    return true;
}

bool records_start_again(Records *records) {
    bool was_surveying = records->survey == SURVEY_GOING_ON || records->survey == SURVEY_HAS_ENOUGH;
    records->survey = SURVEY_DONE;
    return was_surveying;
}

// Only the columns that are read get a place, so a row's time does not depend on the size of the first row.
static bool bind_names(Records *records, const Span *names, int64_t count, Error *error) {
    if (!records_bind(records, names, count, error) ||
        !(records->placed = allocate(count, sizeof *records->placed, error)))
        return false;
    for (int64_t column = 0; column < count; column++)
        if (records_read_column(records, column) && !text_index_put(&records->places, names[column], column, error))
            return false;
    return true;
}

static bool bind_surveyed(Records *records, Error *error) {
    Span *names = list_surveyed(records, error);
    bool ok = names && bind_names(records, names, text_index_count(&records->surveyed), error);
    free(names);
    return ok;
}

static bool add_row(Records *records, const NamedCells *row, int64_t line, Error *error) {
    for (const Binding *binding = records->bindings; binding < records->bindings + records->binding_count; binding++)
        for (int64_t i = 0; i < binding->selection.count; i++)
            records->placed[binding->selection.columns[i]] = (Cell){.kind = CELL_ABSENT};
    for (int64_t i = 0; i < row->count; i++) {
        // Most rows have their cells in the order of the first.
        bool is_in_place =
            i < records->name_count && span_equal(row->names[i], records->names[i]) && records_read_column(records, i);
        int64_t place = is_in_place ? i : text_index_get(&records->places, row->names[i]);
        if (place >= 0 && records->placed[place].kind != CELL_ABSENT) {
            error_format(error, "the name occurs twice");
            return records_name_place(records, line, row->names[i], error);
        }
        if (place >= 0)
            records->placed[place] = row->cells[i];
    }
    return records_add(records, records->placed, line, error);
}

bool records_add_named(Records *records, const NamedCells *row, int64_t line, Error *error) {
    if (records->placed)
        return add_row(records, row, line, error);
    if (records->survey == SURVEY_NONE && lacks_columns(records, row->names, row->count))
        records->survey = SURVEY_GOING_ON;
    switch (records->survey) {
    case SURVEY_NONE: return bind_names(records, row->names, row->count, error) && add_row(records, row, line, error);
    case SURVEY_GOING_ON: return survey_row(records, row, error);
    case SURVEY_HAS_ENOUGH: return true;
    case SURVEY_DONE: break;
    }
    return bind_surveyed(records, error) && add_row(records, row, line, error);
}
