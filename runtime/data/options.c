#include "runtime/data/options.h"

#include "common/base/size.h"
#include "common/bytes/span.h"

#include <math.h>
#include <stdlib.h>

static bool add_repeat(DataRepeats *repeats, const char *flag, const char *value, Error *error) {
    if (repeats->count == DATA_MAX_REPEATS)
        return FAIL_USAGE(error, "--%s may be given at most %d times", flag, DATA_MAX_REPEATS);
    repeats->items[repeats->count++] = value;
    return true;
}

static bool is_setting(const char *value) {
    size_t name_length = strcspn(value, "=");
    return name_length > 0 && value[name_length] && value[name_length + 1];
}

static bool add_setting(DataRepeats *repeats, const char *flag, const char *value, Error *error) {
    size_t name_length = strcspn(value, "=");
    if (!is_setting(value))
        return FAIL_USAGE(error, "--%s takes NAME=VALUE, not \"%s\"", flag, value);
    for (int i = 0; i < repeats->count; i++)
        if (strncmp(repeats->items[i], value, name_length + 1) == 0)
            return FAIL_USAGE(error, "--%s is given twice for %.*s", flag, (int)name_length, value);
    return add_repeat(repeats, flag, value, error);
}

static bool set_text(const char **option, const char *flag, const char *value, Error *error) {
    if (*option)
        return FAIL_USAGE(error, "--%s is given twice", flag);
    *option = value;
    return *value || FAIL_USAGE(error, "--%s needs a value", flag);
}

static bool set_count(int64_t *option, int64_t least, const char *flag, const char *value, Error *error) {
    char *end = NULL;
    *option = strtoll(value, &end, 10);
    return (end > value && !*end && *option >= least) ||
           FAIL_USAGE(error, "--%s takes a whole number from %jd up, not \"%s\"", flag, least, value);
}

static bool set_columns(DataOptions *options, const char *value, Error *error) {
    return set_text(&options->columns, "columns", value, error);
}

static bool set_input(DataOptions *options, const char *value, Error *error) {
    return add_setting(&options->inputs, "input", value, error);
}

static bool set_labels(DataOptions *options, const char *value, Error *error) {
    return add_setting(&options->labels, "labels", value, error);
}

static bool set_separator(DataOptions *options, const char *value, Error *error) {
    bool is_tab = strcmp(value, "tab") == 0 || strcmp(value, "\\t") == 0;
    const char *character = is_tab ? "\t" : strcmp(value, "space") == 0 ? " " : value;
    options->separator = character[0];
    return (strlen(character) == 1 && !strchr("\"\r\n", *character) && !ascii_is_digit(*character)) ||
           FAIL_USAGE(error, "--separator takes one character, \"tab\" or \"space\", not \"%s\"", value);
}

static bool set_quotes(DataOptions *options, const char *value, Error *error) {
    options->no_quotes = strcmp(value, "none") == 0;
    options->sure_quotes = strcmp(value, "double") == 0;
    return options->no_quotes || options->sure_quotes ||
           FAIL_USAGE(error, "--quotes takes \"double\" or \"none\", not \"%s\"", value);
}

static bool set_decimal(DataOptions *options, const char *value, Error *error) {
    options->decimal = value[0];
    return strcmp(value, ".") == 0 || strcmp(value, ",") == 0 ||
           FAIL_USAGE(error, "--decimal takes \".\" or \",\", not \"%s\"", value);
}

static bool set_encoding(DataOptions *options, const char *value, Error *error) {
    return set_text(&options->files.encoding, "encoding", value, error);
}

static bool set_skip_lines(DataOptions *options, const char *value, Error *error) {
    return set_count(&options->skip_lines, 0, "skip-lines", value, error);
}

static bool set_max_expansion(DataOptions *options, const char *value, Error *error) {
    return set_count(&options->max_expansion, 1, "max-expansion", value, error);
}

static bool set_cache_dir(DataOptions *options, const char *value, Error *error) {
    return set_text(&options->files.cache_dir, "cache-dir", value, error);
}

static bool set_data_memory(DataOptions *options, const char *value, Error *error) {
    return (parse_size(value, &options->resident_bytes) && options->resident_bytes > 0) ||
           FAIL_USAGE(error, "--data-memory takes a size such as 512M or 2G, not \"%s\"", value);
}

static bool set_unreadable_images(DataOptions *options, const char *value, Error *error) {
    options->skips_unreadable = strcmp(value, "skip") == 0;
    return options->skips_unreadable || strcmp(value, "stop") == 0 ||
           FAIL_USAGE(error, "--unreadable-images takes \"stop\" or \"skip\", not \"%s\"", value);
}

static bool set_id(DataOptions *options, const char *value, Error *error) {
    return set_text(&options->id_column, "id", value, error);
}

static bool set_outputs(DataOptions *options, const char *value, Error *error) {
    return set_text(&options->outputs, "outputs", value, error);
}

static bool set_decode(DataOptions *options, const char *value, Error *error) {
    return add_setting(&options->decodes, "decode", value, error);
}

static bool set_draw(DataOptions *options, const char *value, Error *error) {
    return set_text(&options->draw, "draw", value, error) &&
           (is_setting(value) || FAIL_USAGE(error, "--draw takes OUTPUT=FOLDER, not \"%s\"", value));
}

static bool set_min_score(DataOptions *options, const char *value, Error *error) {
    char *end = NULL;
    options->has_min_score = true;
    options->min_score = strtod(value, &end);
    return (end > value && !*end && !isnan(options->min_score)) ||
           FAIL_USAGE(error, "--min-score takes a number, not \"%s\"", value);
}

const DataFlag data_flags[] = {
    {"columns", "A,B,...", "name the columns of a table without a header", false, set_columns},
    {"input", "NAME=COLUMNS", "read an input from a column, a list, or a run such as p1..p784", false, set_input},
    {"labels", "NAME=A,B,...", "number an input's text labels in this order", false, set_labels},
    {"separator", "CHAR", "a table's separator, or tab or space (default: by content)", false, set_separator},
    {"quotes", "double|none", "whether quotation marks enclose a table's cells", false, set_quotes},
    {"decimal", ".|,", "a table's decimal mark (default: by content)", false, set_decimal},
    {"encoding", "NAME", "of text that is not UTF-8 or UTF-16, such as windows-1252", false, set_encoding},
    {"skip-lines", "N", "ignore the first N lines of each table", false, set_skip_lines},
    {"unreadable-images", "stop|skip", "list them and stop (default), or leave out their rows", false,
     set_unreadable_images},
    {"max-expansion", "N", "let compressed data grow N times (default 500)", false, set_max_expansion},
    {"cache-dir", "DIR", "where converted rows are kept (default $TMPDIR or /var/tmp)", false, set_cache_dir},
    {"data-memory", "SIZE", "keep up to this much training data in memory (default 8M)", false, set_data_memory},
    {"id", "COLUMN", "copy this column of the data to the predictions", true, set_id},
    {"outputs", "A,B,...", "write only these outputs, in this order", true, set_outputs},
    {"decode", "OUTPUT=INPUT", "write an output's numbers as that input's text labels", true, set_decode},
    {"draw", "OUTPUT=FOLDER", "write each image as a PNG with that output's boxes or corners", true, set_draw},
    {"min-score", "X", "draw those whose OUTPUT_scores is at least this (default 0.5)", true, set_min_score},
    {0},
};
