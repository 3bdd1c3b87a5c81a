#include "runtime/data/loading/column_order.h"

#include <jansson.h>
#include <stdlib.h>

enum { MAX_RECORDED_COLUMNS = 4096 };

// A file's columns, and where among them those of the weights are.
typedef struct {
    const Span *names;
    int64_t name_count;
    Selection trained; // -1 for one that the file lacks
    int64_t found;
} Columns;

static int64_t find_column(const Columns *columns, Span name) {
    int64_t loose = -1;
    for (int64_t i = 0; i < columns->name_count; i++) {
        if (span_equal(name, columns->names[i]))
            return i;
        loose = loose < 0 && names_match(name, columns->names[i]) ? i : loose;
    }
    return loose;
}

static bool find_trained(Columns *columns, const json_t *stored, Error *error) {
    Selection *trained = &columns->trained;
    trained->count = trained->capacity = (int64_t)json_array_size(stored);
    if (!(trained->columns = allocate(trained->count, sizeof *trained->columns, error)))
        return false;
    for (int64_t i = 0; i < trained->count; i++) {
        const char *name = json_string_value(json_array_get(stored, i));
        trained->columns[i] = name ? find_column(columns, span_of(name)) : -1;
        columns->found += trained->columns[i] >= 0;
    }
    return true;
}

static int64_t count_of(const Selection *selection, int64_t column) {
    int64_t count = 0;
    for (int64_t i = 0; i < selection->count; i++)
        count += selection->columns[i] == column;
    return count;
}

static bool has_same_columns(const Selection *a, const Selection *b) {
    for (int64_t i = 0; i < a->count; i++)
        if (count_of(a, a->columns[i]) != count_of(b, a->columns[i]))
            return false;
    return a->count == b->count;
}

// Whether a column of the weights' is now in another's place.
static bool moves_a_column(const Selection *trained, const Selection *chosen) {
    for (int64_t i = 0; i < trained->count; i++)
        if (count_of(chosen, trained->columns[i]) && (i >= chosen->count || chosen->columns[i] != trained->columns[i]))
            return true;
    return false;
}

static Description describe_stored(const json_t *stored) {
    Description shown = {""};
    size_t i = 0, used = 0;
    for (; i < json_array_size(stored) && used < sizeof shown.text / 2; i++) {
        const char *name = json_string_value(json_array_get(stored, i));
        used += snprintf(shown.text + used, sizeof shown.text - used, "%s%.70s", i ? ", " : "",
                         describe_span(span_of(name ? name : "")).text);
    }
    if (i < json_array_size(stored))
        snprintf(shown.text + used, sizeof shown.text - used, ", ...");
    return shown;
}

// With several sources, another one may have the input under its own name.
static bool may_supply(const Source *source, const Target *target, int64_t count) {
    bool is_only_source = source->dataset->request.source_count == 1 || source->named == target;
    bool fits = target->reader ? count == target->reader->column_count
                               : count == 1 || target->column.ragged || count == target->column.row_elements;
    return is_only_source && fits && !target->wanted_columns;
}

// Gives whether the selection is then that of the weights.
static bool follow_weights(const Source *source, const Target *target, const Columns *columns, const json_t *stored,
                           Selection *selection) {
    const Selection *trained = &columns->trained;
    FILE *notes = source->dataset->request.notes;
    bool has_all = columns->found == trained->count;
    if (!has_same_columns(trained, selection)) {
        if (has_all || moves_a_column(trained, selection))
            note(notes, "warning: %s: %s is read from other columns than the weights were trained with, which are %s",
                 source->path, target->name, describe_stored(stored).text);
        return false;
    }
    if (moves_a_column(trained, selection))
        note(notes, "note: %s: the columns of %s are read in the order that the weights were trained with: %s",
             source->path, target->name, describe_stored(stored).text);
    memcpy(selection->columns, trained->columns, trained->count * sizeof *trained->columns);
    return true;
}

static void record(json_t *orders, const Target *target, const Span *names, const Selection *selection) {
    json_t *list = target->wanted_columns && selection->count <= MAX_RECORDED_COLUMNS ? json_array() : NULL;
    for (int64_t i = 0; list && i < selection->count; i++) {
        Span name = names[selection->columns[i]];
        if (memchr(name.text, '\0', name.length) ||
            json_array_append_new(list, json_stringn(name.text, name.length)) != 0) {
            json_decref(list);
            list = NULL;
        }
    }
    if (list)
        json_object_set_new(orders, target->name, list);
    else
        json_object_del(orders, target->name);
}

bool column_order_apply(const Source *source, const Target *target, const Span *names, int64_t count,
                        Selection *selection, Error *error) {
    const DatasetRequest *request = &source->dataset->request;
    if (!target->tensor || !target->used)
        return true;
    json_t *orders = label_maps_columns(request->labels);
    const json_t *stored = json_object_get(orders, target->name);
    bool is_known = json_array_size(stored) > 0 && json_array_size(stored) <= MAX_RECORDED_COLUMNS;
    Columns columns = {.names = names, .name_count = count};
    if (is_known && !find_trained(&columns, stored, error))
        return false;
    if (is_known && selection->count == 0 && columns.found == columns.trained.count &&
        may_supply(source, target, columns.found)) {
        note(request->notes, "note: %s: %s is read from the columns that the weights were trained with: %s",
             source->path, target->name, describe_stored(stored).text);
        free(selection->columns);
        *selection = columns.trained;
        selection->for_reader = target->reader != NULL;
        return true;
    }
    if (selection->count > 0 && !(is_known && follow_weights(source, target, &columns, stored, selection)) &&
        request->for_training)
        record(orders, target, names, selection);
    free(columns.trained.columns);
    return true;
}
