#include "common/macros.h"
#include "runtime/data/writers/writers.h"

#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

bool predictions_are_piped(const char *path) {
    return path && strcmp(path, "-") == 0;
}

static const char *format_name(const char *path, const DataOptions *options) {
    if (options->format)
        return options->format;
    if (predictions_are_piped(path))
        return "csv";
    const char *dot = strrchr(path, '.');
    return dot ? dot + 1 : "";
}

static const OutputFormat *find_format(const char *path, const DataOptions *options, Error *error) {
    static const OutputFormat *const formats[] = {&csv_output, &tsv_output, &jsonl_output, &parquet_output,
                                                  &npz_output};
    if (options->given_output)
        return options->given_output;
    const char *name = format_name(path, options);
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (strcasecmp(name, formats[i]->name) == 0)
            return formats[i];
    if (options->format)
        error_format_as(error, ERROR_USAGE, "--format takes csv, tsv, jsonl, parquet or npz, not \"%s\"", name);
    else
        error_format_as(error, ERROR_USAGE, "the name %s must end with .npz, .csv, .tsv, .jsonl or .parquet", path);
    return NULL;
}

static OutputField *find_field(const Predictions *predictions, Span name) {
    for (int64_t i = 0; i < predictions->field_count; i++)
        if (span_is(name, predictions->fields[i].tensor->name))
            return &predictions->fields[i];
    return NULL;
}

static bool add_field(Predictions *predictions, Span name, const DlcTensor *outputs, int64_t count, Error *error) {
    if (find_field(predictions, name))
        return FAIL_USAGE(error, "--outputs lists %s twice", describe_span(name).text);
    for (int64_t i = 0; i < count; i++)
        if (span_is(name, outputs[i].name)) {
            predictions->fields[predictions->field_count++] = (OutputField){.tensor = &outputs[i], .index = i};
            return true;
        }
    error_format_as(error, ERROR_USAGE, "--outputs: there is no output %s; the outputs are", describe_span(name).text);
    for (int64_t i = 0; i < count; i++)
        error_append(error, "%s %s", i ? "," : "", outputs[i].name);
    return false;
}

// Without a data set, the label maps are not known yet and only the outputs' side is checked.
static bool apply_decode(Predictions *predictions, const char *setting, const Dataset *dataset, Error *error) {
    const char *input = strchr(setting, '=') + 1;
    OutputField *field = find_field(predictions, span_between(setting, input - 1));
    if (!field)
        return FAIL_USAGE(error, "--decode %s: no such output is written", setting);
    if (dlc_type_is_float(field->tensor->type))
        return FAIL_USAGE(error, "--decode %s: the output is %s, not numbers of classes such as argmax gives", setting,
                          describe_rows(field->tensor).text);
    return !dataset || (field->labels = label_maps_for_output(dataset->request.labels, input)) ||
           FAIL(error, "--decode %s: the weights have no text labels for %s; give them with --labels %s=A,B,...",
                setting, input, input);
}

static bool choose_fields(Predictions *predictions, const char *path, const DlcTensor *outputs, int64_t count,
                          const Dataset *dataset, Error *error) {
    const DataOptions *options = predictions->options;
    if (!(predictions->format = find_format(path, options, error)) ||
        !(predictions->fields = allocate(count, sizeof *predictions->fields, error)))
        return false;
    Span list = options->outputs ? span_of(options->outputs) : (Span){0};
    for (Span name; span_next_item(&list, ',', &name);)
        if (!add_field(predictions, span_trim(name), outputs, count, error))
            return false;
    for (int64_t i = 0; !options->outputs && i < count; i++)
        if (!add_field(predictions, span_of(outputs[i].name), outputs, count, error))
            return false;
    for (int i = 0; i < options->decodes.count; i++)
        if (!apply_decode(predictions, options->decodes.items[i], dataset, error))
            return false;
    return true;
}

static bool check_id_name(const Predictions *predictions, const char *id, Error *error) {
    return !find_field(predictions, span_of(id)) ||
           FAIL_USAGE(error, "--id %s: an output has the same name; leave it out with --outputs", id);
}

bool predictions_check(const char *path, const DlcTensor *outputs, int64_t output_count, const DataOptions *options,
                       Error *error) {
    Predictions predictions = {.options = options};
    bool ok = choose_fields(&predictions, path, outputs, output_count, NULL, error);
    for (int i = 0; ok && i < options->ids.count; i++)
        ok = check_id_name(&predictions, options->ids.items[i], error);
    if (ok && predictions.format->is_binary && predictions_are_piped(path) && isatty(STDOUT_FILENO))
        ok = FAIL_USAGE(error, "%s is not text, so it is not written to a terminal", predictions.format->name);
    free(predictions.fields);
    return ok;
}

// Without ids, only its place says which row an answer is for.
static bool check_attributable(const Dataset *dataset, Error *error) {
    return dataset->unreadable.count == 0 || dataset->request.options->ids.count ||
           FAIL_USAGE(error, "with rows skipped, the predictions would not line up with the data; name a column that "
                             "tells them apart, as in --id file");
}

static bool choose_ids(Predictions *predictions, const Dataset *dataset, Error *error) {
    const Target *end = dataset->targets + dataset->target_count;
    if (!(predictions->ids = allocate(dataset->target_count - dataset->request.input_count, sizeof(IdField), error)))
        return false;
    for (const Target *target = dataset->targets + dataset->request.input_count; target < end; target++) {
        if (!target->used || !target->supplied)
            continue;
        if (!check_id_name(predictions, target->name, error))
            return false;
        predictions->ids[predictions->id_count++] = (IdField){target->name, {.ids = &target->ids}};
    }
    return true;
}

static bool open_file(Predictions *predictions, const char *path, Error *error) {
    if (predictions->options->given_output)
        return true;
    return predictions_are_piped(path) ? atomic_file_open_standard(&predictions->file, error)
                                       : atomic_file_open(&predictions->file, path, error);
}

Predictions *predictions_open(const char *path, const DlcTensor *outputs, int64_t output_count, const Dataset *dataset,
                              Error *error) {
    return predictions_open_with_texts(path, outputs, output_count, NULL, dataset, error);
}

Predictions *predictions_open_with_texts(const char *path, const DlcTensor *outputs, int64_t output_count,
                                         const Span *texts, const Dataset *dataset, Error *error) {
    Predictions *predictions = allocate(1, sizeof *predictions, error);
    if (!predictions)
        return NULL;
    predictions->options = dataset->request.options;
    bool ok =
        check_attributable(dataset, error) && choose_fields(predictions, path, outputs, output_count, dataset, error);
    for (int64_t i = 0; ok && i < predictions->field_count; i++)
        if (predictions->fields[i].index == output_count - 1)
            predictions->fields[i].texts = texts;
    if (ok && choose_ids(predictions, dataset, error) && open_file(predictions, path, error) &&
        (!predictions->format->begin || predictions->format->begin(predictions, error)))
        return predictions;
    predictions_close(predictions);
    return NULL;
}

RowView output_row(const OutputField *field, const RaggedRows *outputs, int64_t row) {
    return ragged_row(outputs, field->tensor, field->index, row);
}

double output_value(const DlcTensor *tensor, const void *values, int64_t element) {
    double value;
    ElementType type = element_type_of(tensor->type);
    elements_decode(type, (const char *)values + element * type.bytes, 1, &value);
    return value;
}

static bool check_classes(const OutputField *field, RowView row, int64_t number, Error *error) {
    for (int64_t i = 0, count = row_elements(field->tensor, &row.shape); i < count; i++) {
        double class = output_value(field->tensor, row.values, i);
        if (class < 0 || class >= (double)label_map_count(field->labels))
            return FAIL(error, "row %jd: the output %s is %.0f, which has no label: %s", number + 1,
                        field->tensor->name, class, describe_labels(field->labels).text);
    }
    return true;
}

bool predictions_write(Predictions *predictions, const RaggedRows *outputs, int64_t rows, Error *error) {
    for (const OutputField *field = predictions->fields; field < predictions->fields + predictions->field_count;
         field++)
        for (int64_t row = 0; field->labels && row < rows; row++)
            if (!check_classes(field, output_row(field, outputs, row), predictions->rows + row, error))
                return false;
    if (!predictions->format->write(predictions, outputs, rows, error))
        return false;
    predictions->rows += rows;
    return !predictions->file.stream || !ferror(predictions->file.stream) ||
           FAIL_ERRNO(error, "cannot write %s", predictions->file.path);
}

bool predictions_commit(Predictions *predictions, Error *error) {
    return (!predictions->format->end || predictions->format->end(predictions, error)) &&
           (!predictions->file.stream || atomic_file_commit(&predictions->file, error));
}

void predictions_close(Predictions *predictions) {
    if (!predictions)
        return;
    for (int64_t i = 0; i < predictions->field_count; i++)
        store_release(predictions->fields[i].spool);
    if (predictions->state)
        predictions->format->close(predictions);
    atomic_file_discard(&predictions->file);
    free(predictions->ids);
    free(predictions->fields);
    free(predictions);
}
