// Describes the readers that make values from single cells, and windows of those.
#include "frontend/readers/reader_members.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_COLUMNS = 4096, MAX_CATEGORIES = 1 << 24, MAX_FORMAT_BYTES = 100 };

static Argument argument(Evaluator *ev, const Instance *instance, const char *name) {
    return (Argument){instance_member(ev, instance, name), name};
}

// The length of the name without the digits at its end.
static size_t stem_length(const char *name, size_t length) {
    while (length > 0 && isdigit((unsigned char)name[length - 1]))
        length--;
    return length;
}

// Columns that differ only in a number at their end, as "I1..I13" lists them.
typedef struct {
    int stem_length, least_digits;
    int64_t first, last;
} NumberedRun;

static bool read_numbered_run(const char *name, NumberedRun *run) {
    const char *dots = strstr(name, "..");
    if (!dots)
        return false;
    const char *last_name = dots + strlen("..");
    size_t first_length = (size_t)(dots - name), stem = stem_length(name, first_length);
    bool share_stem = stem_length(last_name, strlen(last_name)) == stem && strncmp(name, last_name, stem) == 0;
    if (!share_stem || stem == first_length || !last_name[stem])
        return false;
    *run = (NumberedRun){(int)stem, (int)(first_length - stem), strtoll(name + stem, NULL, 10),
                         strtoll(last_name + stem, NULL, 10)};
    return true;
}

static void add_name(Evaluator *ev, const char *name, Value *names, int *count) {
    if (*count == MAX_COLUMNS)
        eval_fail(ev, "a reader takes at most %d columns", MAX_COLUMNS);
    names[(*count)++] = value_string(name);
}

// Spells out a numbered run. Any other name stays as it is.
static void add_names(Evaluator *ev, const char *name, Value *names, int *count) {
    NumberedRun run;
    if (!read_numbered_run(name, &run)) {
        add_name(ev, name, names, count);
        return;
    }
    if (run.last < run.first)
        eval_fail(ev, "the numbers of the columns \"%s\" must rise", name);
    for (int64_t i = 0; i <= run.last - run.first; i++) {
        const char *numbered =
            arena_format(ev->arena, "%.*s%0*" PRId64, run.stem_length, name, run.least_digits, run.first + i);
        add_name(ev, numbered, names, count);
    }
}

static void add_columns(Evaluator *ev, DlcReader *reader, Argument columns) {
    const List *given = value_as_list(ev, columns.value);
    Value *names = value_items(ev, MAX_COLUMNS);
    int count = 0;
    for (int i = 0; i < given->count; i++) {
        if (given->items[i].kind != VALUE_STRING || !*given->items[i].string)
            expect_failed(ev, columns, "the name of a column, or a list of names");
        add_names(ev, given->items[i].string, names, &count);
    }
    reader_add_columns(ev, reader, value_list(ev, names, count));
}

// Strings and numbers, one on each line. NULL if there are none.
static const char *join_lines(Evaluator *ev, Argument values) {
    const List *list = value_as_list(ev, values.value);
    Text lines = {.arena = ev->arena};
    for (const Value *item = list->items; item < list->items + list->count; item++) {
        text_printf(&lines, "%s", item > list->items ? "\n" : "");
        if (item->kind == VALUE_FLOAT)
            text_printf(&lines, "%.17g", item->real);
        else if (item->kind == VALUE_INT || item->kind == VALUE_STRING)
            text_printf(&lines, "%s", value_plain_text(ev, *item));
        else
            expect_failed(ev, values, "a list of strings or numbers");
    }
    return list->count ? eval_intern(ev, text_string(&lines)) : NULL;
}

static const char *time_format(Evaluator *ev, const Instance *instance) {
    Argument format = argument(ev, instance, "format");
    if (format.value.kind == VALUE_NONE)
        return NULL;
    const char *text = expect_string(ev, format);
    if (!strchr(text, '%') || strlen(text) > MAX_FORMAT_BYTES || strstr(text, "%s") || strstr(text, "%Z"))
        expect_failed(ev, format, "a format of strptime without %s and %Z, such as \"%d/%m/%Y %H:%M\"");
    return eval_intern(ev, text);
}

static DlcReader describe_cells(Evaluator *ev, const Instance *instance, int64_t column_values) {
    DlcReader reader = {.encoding = {.name = eval_intern(ev, instance->layer->text),
                                     .column_values = column_values,
                                     .na_values = join_lines(ev, argument(ev, instance, "na_values")),
                                     .keep_default_na = expect_bool(ev, argument(ev, instance, "keep_default_na"))}};
    add_columns(ev, &reader, argument(ev, instance, "columns"));
    reader.encoding.columns = reader.column_count;
    if (reader.column_count == 0)
        expect_failed(ev, argument(ev, instance, "columns"), "the name of a column, or a list of names");
    return reader;
}

// In one row, whatever its axes. Gives -1 if one is a run-time size.
static int64_t count_values(const Shape *shape) {
    Dim values = shape_extent(shape, shape_all_axes(shape) & ~BIT(0));
    return dim_is_static(values) ? dim_constant(values) : -1;
}

static void require_input(Evaluator *ev, const DlcEncoding *encoding, const Declaration *input, int64_t type) {
    int64_t values = encoding->columns * encoding->column_values;
    if (input->type != type || count_values(&input->shape) != values)
        eval_fail(ev, "this %s(...) gives %s[batch%s], not %s%s", encoding->name, type_name(type),
                  values == 1 ? "" : arena_format(ev->arena, ", %" PRId64, values), type_name(input->type),
                  shape_text(ev->arena, &input->shape));
}

DlcReader describe_numbers(Evaluator *ev, const Instance *instance, const Declaration *input) {
    DlcReader reader = describe_cells(ev, instance, 1);
    DlcEncoding *encoding = &reader.encoding;
    Value missing = instance_member(ev, instance, "missing");
    if (missing.kind == VALUE_STRING) {
        encoding->fill_rule = strcmp(missing.string, "median") == 0 ? DLC_FILL_MEDIAN : DLC_FILL_MEAN;
    } else {
        encoding->fill_rule = DLC_FILL_NUMBER;
        encoding->fill = value_to_double(missing);
    }
    encoding->standardize = expect_bool(ev, argument(ev, instance, "standardize"));
    encoding->learns = encoding->standardize || encoding->fill_rule != DLC_FILL_NUMBER;
    encoding->takes_doubles = true;
    require_input(ev, encoding, input, TYPE_F32);
    return reader;
}

DlcReader describe_category(Evaluator *ev, const Instance *instance, const Declaration *input) {
    DlcReader reader = describe_cells(ev, instance, 1);
    reader.encoding.size = expect_int_in(ev, argument(ev, instance, "size"), 2, MAX_CATEGORIES);
    reader.encoding.learns = true;
    require_input(ev, &reader.encoding, input, TYPE_I32);
    return reader;
}

DlcReader describe_hashed(Evaluator *ev, const Instance *instance, const Declaration *input) {
    DlcReader reader = describe_cells(ev, instance, 1);
    reader.encoding.size = expect_int_in(ev, argument(ev, instance, "buckets"), 1, INT32_MAX);
    require_input(ev, &reader.encoding, input, TYPE_I32);
    return reader;
}

DlcReader describe_date_parts(Evaluator *ev, const Instance *instance, const Declaration *input) {
    Argument parts = argument(ev, instance, "parts"), missing = argument(ev, instance, "missing");
    DlcReader reader = describe_cells(ev, instance, value_as_list(ev, parts.value)->count);
    DlcEncoding *encoding = &reader.encoding;
    encoding->parts = join_lines(ev, parts);
    encoding->time_format = time_format(ev, instance);
    encoding->units_per_second = instance_member(ev, instance, "_units_per_second").integer;
    if (missing.value.kind != VALUE_NONE) {
        encoding->fill_rule = DLC_FILL_NUMBER;
        encoding->fill = (double)expect_int_in(ev, missing, INT32_MIN, INT32_MAX);
    }
    require_input(ev, encoding, input, input->type == TYPE_F32 ? TYPE_F32 : TYPE_I32);
    return reader;
}

// What the window holds is described as an input of one step would be.
static DlcReader describe_steps(Evaluator *ev, Argument values, const Declaration *input) {
    const char *wanted = "numbers(...), category(...), hashed(...), date_parts(...) or \"mask\"";
    bool reads_cells = values.value.kind == VALUE_INSTANCE && values.value.instance->members->in_library &&
                       scope_find(values.value.instance->members, eval_intern(ev, "na_values"));
    if (!reads_cells)
        expect_failed(ev, values, wanted);
    Declaration step = *input;
    step.shape = shape_remove(input->shape, BIT(1));
    return reader_describe(ev, values.value, &step);
}

DlcReader describe_window(Evaluator *ev, const Instance *instance, const Declaration *input) {
    Argument values = argument(ev, instance, "values"), time = argument(ev, instance, "time");
    bool is_mask = values.value.kind == VALUE_STRING && strcmp(values.value.string, "mask") == 0;
    if (input->shape.rank < 2 || count_values(&input->shape) < 1 ||
        (is_mask && (input->type != TYPE_BOOL || input->shape.rank != 2)))
        eval_fail(ev, "a window gives %s, with a constant number of steps, not %s%s",
                  is_mask ? "its mask as bool[batch, steps]" : "[batch, steps] or [batch, steps, values]",
                  type_name(input->type), shape_text(ev->arena, &input->shape));
    DlcReader reader = is_mask ? (DlcReader){0} : describe_steps(ev, values, input);
    add_columns(ev, &reader, argument(ev, instance, "series"));
    reader.window =
        (DlcWindow){reader.column_count - reader.encoding.columns, time.value.kind != VALUE_NONE,
                    time_format(ev, instance), expect_int_in(ev, argument(ev, instance, "lag"), 0, INT32_MAX), is_mask};
    reader_add_columns(ev, &reader, time.value);
    if (reader.column_count == 0)
        eval_fail(ev, "the mask of a window needs a `series` or a `time`, by which to count the rows");
    return reader;
}
