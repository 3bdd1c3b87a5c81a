// Text labels, and the rules that keep a damaged column of numbers from passing for them.
#include "common/macros.h"
#include "runtime/data/loading/reader.h"
#include "runtime/data/storage/ragged_column.h"
#include "runtime/data/values/number.h"

#include <stdlib.h>
#include <utf8proc.h>

enum { RENUMBERED_AT_ONCE = 1024 };

// Such as "$12", "1 200", "45%" and "2024-01-31": digits, and no letter.
static bool resembles_number(Span text) {
    bool has_digit = false;
    for (int64_t at = 0, length; at < text.length; at += length) {
        int32_t code = 0;
        if ((length = utf8proc_iterate((const uint8_t *)text.text + at, text.length - at, &code)) < 1)
            return false;
        utf8proc_category_t category = utf8proc_category(code);
        if (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO)
            return false;
        has_digit |= category == UTF8PROC_CATEGORY_ND;
    }
    return has_digit;
}

bool marks_missing_value(Span text) {
    static const char *const marks[] = {"na",     "n/a",   "#n/a",  "<na>",    "nan",     "null",   "\\n", "?",
                                        "#null!", "#num!", "#ref!", "#value!", "#div/0!", "#name?", NULL};
    return span_is_one_of(text, marks);
}

// A float is more likely a measurement than a class, so only two labels pass for one unasked: yes and no.
static int64_t most_new_labels(int64_t type) {
    if (type == DLC_I32)
        return DATA_MAX_LABELS;
    return type == DLC_U8 ? UINT8_MAX + 1 : 2;
}

static bool suggest_listing(const Target *target, Error *error) {
    error_append(error, "; if the column holds classes, list them with --labels %s=A,B,...", target->name);
    return false;
}

static bool check_new_label(const Source *source, const Target *target, Span label, int64_t row, Error *error) {
    const char *type = dlc_type_name(target->tensor->type);
    Description shown = describe_span(label);
    if (target->labels && is_number(label) && !marks_missing_value(label))
        error_format(error, "%s is a number, but %s has the text %s", shown.text, target->first_label_at.text,
                     describe_span(label_map_name(target->labels, 0)).text);
    else if (marks_missing_value(label))
        error_format(error, "the value is missing (%s)", shown.text);
    else if (resembles_number(label) || (!target->labels && (target->column.rows > 0 || row > 1)))
        error_format(error, "%s is not a number", shown.text);
    else if (!source->dataset->request.for_training)
        error_format(error, "%s is not a number, and the weights have no labels for %s", shown.text, target->name);
    else if (target->labels && label_map_count(target->labels) == most_new_labels(target->tensor->type))
        error_format(error, "%s is not a number, and there are too many such texts for the labels of %s: %s",
                     shown.text, type, describe_labels(target->labels).text);
    else
        return true;
    return suggest_listing(target, error);
}

static bool refuse_label(const Target *target, Span label, Error *error) {
    return FAIL(error, "%s is not one of the %jd labels of %s: %s", describe_span(label).text,
                label_map_count(target->labels) - label_map_pads(target->labels), target->name,
                describe_labels(target->labels).text);
}

static bool start_learning(Source *source, Target *target, int64_t row, Error *error) {
    target->learns_labels = true;
    target->first_label_at = describe_row(source, row);
    return (target->labels = label_maps_start(source->dataset->request.labels, target->name, error)) != NULL;
}

// Outside training, an input's first label may show that it has the classes which came with the weights.
static bool adopt_labels(const Source *source, Target *target, Span label, Error *error) {
    const DatasetRequest *request = &source->dataset->request;
    return target->labels || request->for_training || source->first_row > 0 ||
           label_maps_adopt(request->labels, target->name, label, &target->labels, request->notes, error);
}

static bool extend_labels(const Target *target, Span label, double *number, Error *error) {
    if (!label_map_is_open(target->labels) || marks_missing_value(label))
        return refuse_label(target, label, error);
    *number = (double)label_map_count(target->labels);
    return label_map_add(target->labels, label, error);
}

// Adult's test rows have "<=50K." for "<=50K". In training data, such a pair may be two classes.
static int64_t find_without_full_stop(const Source *source, Target *target, Span label, int64_t row) {
    bool has_full_stop = label.length > 1 && span_end(label)[-1] == '.' && !label_map_is_open(target->labels);
    int64_t found = has_full_stop ? label_map_number(target->labels, (Span){label.text, label.length - 1}) : -1;
    if (found >= 0 && target->dotted_labels.count++ == 0)
        target->dotted_labels.first = describe_row(source, row);
    return found;
}

bool target_label_number(Source *source, Target *target, Span label, int64_t row, double *number, Error *error) {
    if (row == 1 && !adopt_labels(source, target, label, error))
        return false;
    int64_t found = target->labels ? label_map_number(target->labels, label) : -1;
    if (found < 0 && target->labels && !target->learns_labels)
        found = find_without_full_stop(source, target, label, row);
    if (found >= 0) {
        *number = (double)found;
        target->first_label_recurs |= found == 0;
        return true;
    }
    if (label.length == 0)
        return FAIL(error, "the value is missing");
    if (target->labels && !target->learns_labels)
        return extend_labels(target, label, number, error);
    if (!check_new_label(source, target, label, row, error) ||
        (!target->labels && !start_learning(source, target, row, error)))
        return false;
    *number = (double)label_map_count(target->labels);
    return label_map_learn(target->labels, label, error);
}

static bool start_classes(Source *source, Target *target, Span name, bool of_object, Error *error) {
    if (source->dataset->request.for_training && source->first_row == 0)
        return start_learning(source, target, 1, error) &&
               (!of_object || label_map_add(target->labels, span_of(""), error));
    error_format(error, "%s is a name, but %s %s", describe_span(name).text,
                 source->dataset->request.for_training ? "the sources before have numbers for"
                                                       : "the weights have no labels for",
                 target->name);
    return suggest_listing(target, error);
}

bool target_class_number(Source *source, Target *target, Span name, bool of_object, double *number, Error *error) {
    if (!of_object && !adopt_labels(source, target, name, error))
        return false;
    if (!target->labels && !start_classes(source, target, name, of_object, error))
        return false;
    if (label_map_pads(target->labels) != of_object)
        return FAIL(error, "the labels of %s are those of %s: %s", target->name, of_object ? "whole rows" : "objects",
                    describe_labels(target->labels).text);
    int64_t found = label_map_number(target->labels, name);
    *number = (double)(found >= 0 ? found : label_map_count(target->labels));
    return found >= 0 || (target->learns_labels ? label_map_learn(target->labels, name, error)
                                                : extend_labels(target, name, number, error));
}

bool target_accept_numbers(const Source *source, const Target *target, Error *error) {
    if (!target->labels)
        return true;
    if (target->learns_labels || label_map_has_numbers(target->labels))
        return FAIL(error, "it holds numbers, but %s has the text labels %s", target->name,
                    describe_labels(target->labels).text);
    note(source->dataset->request.notes, "note: %s: its numbers for %s are taken to mean %s", source->path,
         target->name, describe_labels(target->labels).text);
    return true;
}

static void renumber(void *stored, int64_t count, int64_t type, const int64_t *renumbered, double *values) {
    elements_decode(element_type_of(type), stored, count, values);
    for (int64_t i = 0; i < count; i++)
        values[i] = (double)renumbered[(int64_t)values[i]];
    elements_encode(values, count, type, stored);
}

static bool copy_renumbered(const Column *from, const int64_t *renumbered, Column *to, Error *error) {
    int64_t step = from->ragged ? 1 : CEIL_DIV(RENUMBERED_AT_ONCE, from->row_elements);
    double *values = allocate(step * from->row_elements, sizeof *values, error);
    void *stored = allocate(step, from->row_bytes, error);
    bool ok = values && stored;
    for (int64_t row = 0; ok && row < from->rows; row += step) {
        int64_t rows = MIN(step, from->rows - row);
        RowShape shape;
        if (!(ok = from->ragged ? ragged_column_read(from, row, stored, &shape, error)
                                : column_read(from, row, rows, stored, error)))
            break;
        renumber(stored, from->ragged ? row_elements(from->ragged, &shape) : rows * from->row_elements, from->type,
                 renumbered, values);
        ok = from->ragged ? ragged_column_append(to, stored, &shape, error) : column_append(to, stored, rows, error);
    }
    free(values);
    free(stored);
    return ok;
}

// Labels were numbered as they came. Sorted, their numbers no longer depend on the order of the rows.
static bool sort_labels(const DatasetRequest *request, Target *target, Error *error) {
    int64_t *renumbered = label_maps_put_in_order(request->labels, target->labels, request->notes, error);
    Column sorted = column_new(target->tensor, target->column.options);
    bool ok = renumbered && copy_renumbered(&target->column, renumbered, &sorted, error);
    free(renumbered);
    column_free(&target->column);
    target->column = sorted;
    return ok;
}

// Call before the labels are sorted. Where classes are common, a label that only the first row has is a column's name.
static void check_first_label(const Dataset *dataset, const Target *target) {
    const int64_t common = 5;
    if (target->starts_without_header && !target->first_label_recurs &&
        dataset->rows >= common * label_map_count(target->labels))
        note(dataset->request.notes, "warning: %s: only %s has the label %s; if that is a header, add --skip-lines 1",
             target->name, target->first_label_at.text, describe_span(label_map_name(target->labels, 0)).text);
}

bool target_settle_labels(const Dataset *dataset, Target *target, Error *error) {
    FILE *notes = dataset->request.notes;
    if (target->labels)
        label_map_close(target->labels, notes);
    if (!target->learns_labels)
        return true;
    check_first_label(dataset, target);
    if (!sort_labels(&dataset->request, target, error))
        return false;
    note(notes, "note: %s has %jd text labels: %s", target->name,
         label_map_count(target->labels) - label_map_pads(target->labels), describe_labels(target->labels).text);
    return true;
}
