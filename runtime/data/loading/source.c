// What a source supplies, and how its rows line up with those of the others.
#include "common/macros.h"
#include "runtime/data/loading/selection.h"

#include <strings.h>
#include <unistd.h>

bool name_ends_with(const char *path, const char *ending) {
    size_t length = strlen(path), ending_length = strlen(ending);
    if (length > 3 && strcasecmp(path + length - 3, ".gz") == 0)
        length -= 3;
    return length >= ending_length && strncasecmp(path + length - ending_length, ending, ending_length) == 0;
}

static Target *find_target(const Dataset *dataset, Span name) {
    for (int64_t i = 0; i < dataset->target_count; i++)
        if (target_is_declared(&dataset->targets[i]) && span_equal(span_of(dataset->targets[i].name), name))
            return &dataset->targets[i];
    return NULL;
}

static void append_inputs(const Dataset *dataset, bool only_used, Error *error) {
    const char *separator = "";
    for (int64_t i = 0; i < dataset->request.input_count; i++)
        if (only_used ? dataset->targets[i].used : target_is_declared(&dataset->targets[i])) {
            error_append(error, "%s%s", separator, dataset->targets[i].name);
            separator = ", ";
        }
}

// A path may have '=' in it too, as in year=2024/part.csv.
bool source_split_argument(Source *source, const char *argument, Error *error) {
    const char *equals = strchr(argument, '=');
    source->path = argument;
    if (!equals || memchr(argument, '/', equals - argument) || access(argument, F_OK) == 0)
        return true;
    source->path = equals + 1;
    if ((source->named = find_target(source->dataset, span_between(argument, equals))))
        return true;
    error_format(error, "%s is not a file, and %.*s is not an input; the inputs are ", argument,
                 (int)(equals - argument), argument);
    append_inputs(source->dataset, false, error);
    return false;
}

bool source_offers(const Source *source, const Target *target) {
    if (!target_is_declared(target) || (source->is_taken && source->is_taken[target - source->dataset->targets]))
        return false;
    return !source->named || source->named == target || (!target->tensor && source->has_inputs);
}

// Several files may have the ids of the same rows. The first one gives them, and the others must agree.
static bool wants_ids(const Source *source, const IdColumn *ids) {
    const Dataset *dataset = source->dataset;
    if (source->first_row >= 0)
        return ids->rows == source->first_row;
    int64_t most_rows = 0;
    for (int64_t i = 0; i < dataset->request.input_count; i++)
        most_rows = MAX(most_rows, dataset->targets[i].column.rows);
    return !source->has_inputs || ids->rows == 0 || ids->rows < most_rows;
}

// Sources usually come in the order of their rows, so the reader seldom has to start again.
static bool start_comparing_ids(const Source *source, Target *target, Error *error) {
    if (!target->earlier_ids && !(target->earlier_ids = allocate(1, sizeof(IdReader), error)))
        return false;
    IdReader *reader = target->earlier_ids;
    if (!reader->ids || reader->row > source->first_row)
        *reader = (IdReader){.ids = &target->ids};
    target->compares_ids = true;
    for (Span id; reader->row < source->first_row;)
        if (!id_reader_next(reader, &id, error))
            return false;
    return true;
}

bool source_add_id(const Source *source, Target *target, Span id, bool is_text, Error *error) {
    target->compares_ids = target->compares_ids && target->earlier_ids->row < target->ids.rows;
    if (!target->compares_ids)
        return id_column_add(&target->ids, id, is_text, source->options, error);
    Span earlier;
    return id_reader_next(target->earlier_ids, &earlier, error) &&
           (span_equal(id, earlier) || FAIL(error, "the id is %s, but an earlier file has %s for this row",
                                            describe_span(id).text, describe_span(earlier).text));
}

bool source_claim(Source *source, Target *target, bool *wanted, Error *error) {
    source->supplied++;
    source->has_inputs |= target->tensor != NULL;
    target->supplied = true;
    target->compares_ids = false;
    *wanted = target->tensor ? target->used : wants_ids(source, &target->ids);
    if (!target->tensor && !*wanted && source->first_row >= 0 && source->first_row < target->ids.rows) {
        *wanted = true;
        return start_comparing_ids(source, target, error);
    }
    if (!target->tensor || !target->used)
        return true;
    if (source->first_row >= 0 && source->first_row != target->column.rows)
        return FAIL(error,
                    "its rows would be torn apart: the files before it have %jd rows of %s, but %jd of another "
                    "of its inputs",
                    target->column.rows, target->name, source->first_row);
    source->first_row = target->column.rows;
    source->filled = &target->column;
    return true;
}

Target *source_sole_target(Source *source, Error *error) {
    const Dataset *dataset = source->dataset;
    const char *file = basename(source->path);
    Target *target = source->named ? source->named : find_target(dataset, (Span){file, (int64_t)strcspn(file, ".")});
    if (target)
        return target;
    int64_t used = 0;
    for (int64_t i = 0; i < dataset->request.input_count; i++)
        if (dataset->targets[i].used && used++ == 0)
            target = &dataset->targets[i];
    if (used == 1)
        return target;
    error_format(error, "its array has no name; write NAME=%s, where NAME is one of ", source->path);
    append_inputs(dataset, true, error);
    return NULL;
}

static void append_text_columns(const Dataset *dataset, Error *error) {
    for (const Target *target = dataset->targets; target < dataset->targets + dataset->target_count; target++) {
        if (!target->used || !reader_is_tokenizer(target->reader))
            continue;
        error_append(error, "; %s is made from the column \"%s\"", target->name, target->reader->columns[0]);
        if (target->reader->tokens.messages)
            error_append(error, " or \"%s\"", target->reader->tokens.messages);
        return;
    }
}

bool source_refuse_names(const Source *source, const Span *names, int64_t count, const char *noun, Error *error) {
    error_format_as(error, ERROR_MISSING_COLUMN, "none of its %s (%s) is named after ", noun,
                    describe_names(names, count).text);
    if (source->named) {
        error_append(error, "%s", source->named->name);
    } else {
        error_append(error, "an input: ");
        append_inputs(source->dataset, true, error);
    }
    append_text_columns(source->dataset, error);
    for (int64_t i = 0; i < source->dataset->target_count; i++)
        if (source->dataset->targets[i].used && source->dataset->targets[i].hint_is_flag) {
            error_append(error, "; %s", source->dataset->targets[i].hint.text);
            return false;
        }
    error_append(error, "; --input NAME=COLUMN reads an input from another name");
    return false;
}
