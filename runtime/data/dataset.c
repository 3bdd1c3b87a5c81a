#include "runtime/data/dataset.h"

#include "common/macros.h"
#include "runtime/data/formats/formats.h"
#include "runtime/data/held_out.h"
#include "runtime/data/id_targets.h"
#include "runtime/data/images/image_column.h"
#include "runtime/data/images/image_objects.h"
#include "runtime/data/images/unreadable_images.h"
#include "runtime/data/storage/ragged_column.h"

#include <stdlib.h>

// Small enough that `plan`, which does not see the data, is right to within a few megabytes either way.
enum { DEFAULT_RESIDENT_BYTES = 8 << 20 };

static int64_t resident_allowance(const DatasetRequest *request) {
    if (!request->for_training)
        return 0;
    return request->options->resident_bytes ? request->options->resident_bytes : DEFAULT_RESIDENT_BYTES;
}

int64_t dataset_planned_bytes(const DatasetRequest *request, int64_t batch_size) {
    int64_t bytes =
        feed_planned_bytes(request, batch_size) + resident_allowance(request) + readers_planned_bytes(request);
    for (int64_t i = 0; i < request->input_count; i++) {
        int64_t stores = (input_is_image(request, i) ? 2 : 1) + tensor_is_ragged(&request->inputs[i]);
        bytes += request->used[i] ? stores * STORE_BUFFER_BYTES : 0;
    }
    return bytes;
}

// Finds the input of a flag's NAME=VALUE, which options.c has seen to have that form.
static Target *find_flag_input(Dataset *dataset, const char *flag, const char *setting, Error *error) {
    Span name = {setting, (int64_t)strcspn(setting, "=")};
    for (int64_t i = 0; i < dataset->request.input_count; i++)
        if (target_is_declared(&dataset->targets[i]) && span_is(name, dataset->targets[i].name))
            return &dataset->targets[i];
    error_format_as(error, ERROR_USAGE, "--%s %s: there is no such input; the inputs are", flag, setting);
    for (int64_t i = 0; i < dataset->request.input_count; i++)
        if (target_is_declared(&dataset->targets[i]))
            error_append(error, "%s %s", i ? "," : "", dataset->targets[i].name);
    return NULL;
}

static bool tokenize_same_columns(const DlcReader *a, const DlcReader *b) {
    if (!reader_is_tokenizer(a) || !reader_is_tokenizer(b) || a->column_count != b->column_count)
        return false;
    for (int64_t i = 0; i < a->column_count; i++)
        if (strcmp(a->columns[i], b->columns[i]) != 0)
            return false;
    return true;
}

// The parts of one text, such as its ids and its labels, must come from the same column.
static void share_wanted_columns(Dataset *dataset, const Target *given) {
    for (Target *other = dataset->targets; other < dataset->targets + dataset->request.input_count; other++)
        if (!other->wanted_columns && tokenize_same_columns(given->reader, other->reader))
            other->wanted_columns = given->wanted_columns;
}

static bool apply_flags(Dataset *dataset, Error *error) {
    const DataOptions *options = dataset->request.options;
    for (int i = 0; i < options->inputs.count; i++) {
        Target *target = find_flag_input(dataset, "input", options->inputs.items[i], error);
        if (!target)
            return false;
        target->wanted_columns = strchr(options->inputs.items[i], '=') + 1;
        share_wanted_columns(dataset, target);
    }
    for (int i = 0; i < options->labels.count; i++) {
        Target *target = find_flag_input(dataset, "labels", options->labels.items[i], error);
        bool of_objects = target && dataset->request.images && target_object_part(target) == OBJECT_LABELS;
        bool of_pixels = target && input_is_label_image(&dataset->request, target - dataset->targets);
        if (target && !target_is_scalar(target) && !of_objects && !of_pixels)
            return FAIL_USAGE(
                error,
                "--labels %s: labels are for inputs with one value a row, and for the labels of objects or pixels",
                target->name);
        if (!target || !label_maps_declare(dataset->request.labels, target->name,
                                           span_of(strchr(options->labels.items[i], '=') + 1), of_objects, error))
            return false;
    }
    for (Target *target = dataset->targets; target < dataset->targets + dataset->request.input_count; target++)
        target->labels = target_is_scalar(target) ? label_maps_find(dataset->request.labels, target->name) : NULL;
    return true;
}

static bool make_targets(Dataset *dataset, Error *error) {
    const DatasetRequest *request = &dataset->request;
    if (!(dataset->targets =
              allocate(request->input_count + id_targets_count(request->options), sizeof *dataset->targets, error)))
        return false;
    for (const DlcTensor *input = request->inputs; input < request->inputs + request->input_count; input++)
        dataset->targets[dataset->target_count++] = (Target){.name = input->name,
                                                             .tensor = input,
                                                             .used = request->used[input - request->inputs],
                                                             .plain_reader = &plain_reader,
                                                             .column = column_new(input, request->options)};
    for (int64_t i = 0; request->readers && i < request->input_count; i++) {
        const DlcReader *reader = &request->readers[i];
        dataset->targets[i].reader = reader->kind == DLC_READER_NONE ? NULL : reader;
        dataset->targets[i].padding = reader->padding;
        dataset->targets[i].padding_warning = reader->padding_warning;
    }
    for (int64_t i = 0; request->options->split.parts && request->used_in_validation && i < request->input_count; i++)
        dataset->targets[i].used |= request->used_in_validation[i];
    if (!id_targets_add(dataset, error))
        return false;
    // A program that reads no input still needs to know the number of rows.
    bool any_used = false;
    for (int64_t i = 0; i < request->input_count; i++)
        any_used |= request->used[i];
    for (int64_t i = 0; i < request->input_count && !any_used; i++)
        dataset->targets[i].used = dataset->targets[i].optional = target_is_declared(&dataset->targets[i]);
    return readers_start(dataset, error) && apply_flags(dataset, error);
}

static void append_sources(const DatasetRequest *request, Error *error) {
    const int64_t shown = 4;
    for (int64_t i = 0; i < MIN(request->source_count, shown); i++)
        error_append(error, "%s%s", i ? ", " : "", request->sources[i]);
    if (request->source_count > shown)
        error_append(error, " and %jd more", request->source_count - shown);
}

static bool refuse_missing(const Dataset *dataset, const Target *target, Error *error) {
    if (target->tensor)
        error_format_as(error, ERROR_MISSING_COLUMN, "the input %s: %s is missing from ", target->name,
                        describe_rows(target->tensor).text);
    else
        error_format_as(error, ERROR_MISSING_COLUMN, "the %scolumn %s is missing from ",
                        dataset->request.options->split.column ? "" : "id ", target->name);
    append_sources(&dataset->request, error);
    if (target->wanted_columns)
        error_append(error, "; --input looks for it in %s", target->wanted_columns);
    else if (target->reader)
        error_append(error, "; it is made from the %s of", target->reader->code->material);
    for (int64_t i = 0; target->reader && !target->wanted_columns && i < target->reader->column_count; i++)
        error_append(error, "%s \"%s\"", i ? " and" : "", target->reader->columns[i]);
    if (target->reader && !target->wanted_columns && target->reader->tokens.messages)
        error_append(error, " or \"%s\"", target->reader->tokens.messages);
    if (*target->hint.text)
        error_append(error, "; %s", target->hint.text);
    if (target->tensor && !target->hint_is_flag && !target->wanted_columns)
        error_append(error, "; add --data %s=FILE, or name its columns with --input %s=COLUMNS", target->name,
                     target->name);
    return false;
}

static bool count_rows(Dataset *dataset, Error *error) {
    const Target *first = NULL, *end = dataset->targets + dataset->target_count;
    for (const Target *target = dataset->targets; target < end; target++)
        if (target->used && !target->supplied && !target->optional)
            return refuse_missing(dataset, target, error);
    for (const Target *target = dataset->targets; target < end; target++) {
        if (!target->used || !target->supplied)
            continue;
        first = first ? first : target;
        dataset->rows = target_rows(first);
        if (target_rows(target) == dataset->rows)
            continue;
        error_format(error, "%s has %jd rows, but %s has %jd, in ", first->name, dataset->rows, target->name,
                     target_rows(target));
        append_sources(&dataset->request, error);
        const Target *longer = target_rows(target) > dataset->rows ? target : first;
        if (*longer->numbered_row.text)
            error_append(error, "; %s " NUMBERED_ROW_ADVICE, longer->numbered_row.text);
        return false;
    }
    if (dataset->rows > 0)
        return true;
    error_format(error, "there are no rows in ");
    append_sources(&dataset->request, error);
    return false;
}

// An input that has as many rows without such a first row shows that it is data.
static void check_numbered_rows(const Dataset *dataset) {
    const char *place = NULL;
    for (const Target *target = dataset->targets; target < dataset->targets + dataset->target_count; target++) {
        if (!target->used || !target->supplied)
            continue;
        if (!*target->numbered_row.text)
            return;
        place = place ? place : target->numbered_row.text;
    }
    note(dataset->request.notes, "warning: %s is read as a row, but it " NUMBERED_ROW_ADVICE, place);
}

// A shuffled batch costs a system call for each row of each column that is not resident, so the small ones go first.
static bool make_resident(Dataset *dataset, Error *error) {
    for (double allowance = (double)resident_allowance(&dataset->request);;) {
        Column *smallest = dataset->own_rows.rows && !dataset->own_rows.resident ? &dataset->own_rows : NULL;
        for (int64_t i = 0; i < dataset->request.input_count; i++) {
            Column *column = &dataset->targets[i].column;
            if (dataset->request.used[i] && !dataset->targets[i].images.places && !column->resident &&
                (!smallest || column_resident_bytes(column) < column_resident_bytes(smallest)))
                smallest = column;
        }
        if (!smallest || column_resident_bytes(smallest) > allowance)
            return true;
        allowance -= column_resident_bytes(smallest);
        if (!(smallest->ragged ? ragged_column_make_resident : column_make_resident)(smallest, error))
            return false;
    }
}

static bool load_dataset(Dataset *dataset, Error *error) {
    if (!make_targets(dataset, error))
        return false;
    for (int64_t i = 0; i < dataset->request.source_count; i++)
        if (!source_read(dataset, dataset->request.sources[i], error))
            return false;
    id_targets_settle(dataset);
    if (!count_rows(dataset, error) || !unreadable_check(dataset, error))
        return false;
    check_numbered_rows(dataset);
    for (int64_t i = 0; i < dataset->target_count; i++)
        if (!target_finish(dataset, &dataset->targets[i], error))
            return false;
    return unreadable_skip(dataset, error) && held_out_choose(dataset, error) && readers_convert(dataset, error) &&
           held_out_remove(dataset, error) && make_resident(dataset, error);
}

Dataset *dataset_open(const DatasetRequest *request, Error *error) {
    Dataset *dataset = allocate(1, sizeof *dataset, error);
    if (!dataset)
        return NULL;
    dataset->request = *request;
    if (load_dataset(dataset, error))
        return dataset;
    dataset_close(dataset);
    return NULL;
}

Dataset *dataset_open_held_out(const Dataset *training, const DatasetRequest *request, Error *error) {
    Dataset *dataset = allocate(1, sizeof *dataset, error);
    if (!dataset)
        return NULL;
    *dataset = *training;
    dataset->request = *request;
    dataset->own_rows = training->held_out_rows;
    dataset->rows = dataset->own_rows.rows;
    dataset->is_borrowed = true;
    return dataset;
}

void dataset_close(Dataset *dataset) {
    if (!dataset || dataset->is_borrowed) {
        free(dataset);
        return;
    }
    readers_release(dataset);
    for (int64_t i = 0; i < dataset->target_count; i++) {
        column_free(&dataset->targets[i].column);
        store_release(dataset->targets[i].images.places);
        store_release(dataset->targets[i].images.details);
        store_release(dataset->targets[i].ids.store);
        free(dataset->targets[i].earlier_ids);
        if (!dataset->targets[i].tensor)
            free((char *)dataset->targets[i].name);
    }
    column_free(&dataset->held_out);
    column_free(&dataset->own_rows);
    column_free(&dataset->held_out_rows);
    free(dataset->unreadable.rows);
    origins_free(&dataset->origins);
    free(dataset->targets);
    free(dataset);
}

int64_t dataset_rows(const Dataset *dataset) {
    return dataset->rows;
}

bool dataset_has_conversations(const Dataset *dataset, int64_t input) {
    return dataset->targets[input].has_conversations;
}

// Changes a row of the set to its place in the inputs' columns, which differs if rows are held out.
static bool dataset_find_stored_row(const Dataset *dataset, int64_t *row, Error *error) {
    return dataset->own_rows.rows == 0 || column_read(&dataset->own_rows, *row, 1, row, error);
}

bool dataset_row_shape(const Dataset *dataset, int64_t input, int64_t row, RowShape *shape, Error *error) {
    return dataset_find_stored_row(dataset, &row, error) &&
           ragged_column_read(&dataset->targets[input].column, row, NULL, shape, error);
}

static void append_image(const Target *target, int64_t row, Error *message) {
    EncodedImage image;
    Error ignored;
    if (encoded_image_open(target, row, &image, &ignored) && image.bytes.store && image.source_row == 0)
        error_append(message, ", the image %s", image.path);
    encoded_image_close(&image);
}

static bool is_packed(const Dataset *dataset) {
    for (const Target *target = dataset->targets; target < dataset->targets + dataset->target_count; target++)
        if (target->used && target->reader && target->reader->tokens.packs)
            return !dataset->request.answers_each_row;
    return false;
}

void dataset_append_origin(const Dataset *dataset, int64_t row, Error *message) {
    if (!dataset_find_stored_row(dataset, &row, &(Error){0}))
        return;
    if (is_packed(dataset))
        error_append(message, "row %jd of the packed texts", row + 1);
    else
        origins_append(&dataset->origins, dataset_row_in_sources(dataset, row), message);
    for (const Target *target = dataset->targets; target < dataset->targets + dataset->target_count; target++)
        if (target->images.places)
            append_image(target, row, message);
}
