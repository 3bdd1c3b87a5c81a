#include "runtime/data/options/options.h"

#include "common/bytes/span.h"

#include <math.h>
#include <stdlib.h>

static bool is_setting(const char *value) {
    size_t name_length = strcspn(value, "=");
    return name_length > 0 && value[name_length] && value[name_length + 1];
}

static bool add_repeat(const Option *option, char *value, void *field, Error *error) {
    DataRepeats *repeats = field;
    if (repeats->count == DATA_MAX_REPEATS)
        return FAIL_USAGE(error, "%s may be given at most %d times", option->name, DATA_MAX_REPEATS);
    return option_set_text(option, value, &repeats->items[repeats->count++], error);
}

static bool add_setting(const Option *option, char *value, void *field, Error *error) {
    DataRepeats *repeats = field;
    size_t name_length = strcspn(value, "=");
    if (!is_setting(value))
        return FAIL_USAGE(error, "%s takes NAME=VALUE, not \"%s\"", option->name, value);
    for (int i = 0; i < repeats->count; i++)
        if (strncmp(repeats->items[i], value, name_length + 1) == 0)
            return FAIL_USAGE(error, "%s is given twice for %.*s", option->name, (int)name_length, value);
    return add_repeat(option, value, field, error);
}

static bool set_separator(UNUSED const Option *option, char *value, void *settings, Error *error) {
    DataOptions *options = settings;
    const char *character = value;
    if (strcmp(value, "tab") == 0 || strcmp(value, "\\t") == 0)
        character = "\t";
    else if (strcmp(value, "space") == 0)
        character = " ";
    options->separator = character[0];
    return (strlen(character) == 1 && !strchr("\"\r\n", *character) && !ascii_is_digit(*character)) ||
           FAIL_USAGE(error, "--separator takes one character, \"tab\" or \"space\", not \"%s\"", value);
}

static bool set_quotes(UNUSED const Option *option, char *value, void *settings, Error *error) {
    DataOptions *options = settings;
    options->no_quotes = strcmp(value, "none") == 0;
    options->sure_quotes = strcmp(value, "double") == 0;
    return options->no_quotes || options->sure_quotes ||
           FAIL_USAGE(error, "--quotes takes \"double\" or \"none\", not \"%s\"", value);
}

static bool set_decimal(UNUSED const Option *option, char *value, void *settings, Error *error) {
    DataOptions *options = settings;
    options->decimal = value[0];
    return strcmp(value, ".") == 0 || strcmp(value, ",") == 0 ||
           FAIL_USAGE(error, "--decimal takes \".\" or \",\", not \"%s\"", value);
}

static bool set_unreadable_images(UNUSED const Option *option, char *value, void *settings, Error *error) {
    DataOptions *options = settings;
    options->skips_unreadable = strcmp(value, "skip") == 0;
    return options->skips_unreadable || strcmp(value, "stop") == 0 ||
           FAIL_USAGE(error, "--unreadable-images takes \"stop\" or \"skip\", not \"%s\"", value);
}

static bool set_split(const Option *option, char *value, void *field, Error *error) {
    return option_set_text_once(option, value, field, error) &&
           (strcmp(value, "train") == 0 || strcmp(value, "val") == 0 || strcmp(value, "test") == 0 ||
            FAIL_USAGE(error, "--split takes \"train\", \"val\" or \"test\", not \"%s\"", value));
}

static bool set_output_folder(const Option *option, char *value, void *field, Error *error) {
    return option_set_text_once(option, value, field, error) &&
           (is_setting(value) || FAIL_USAGE(error, "%s takes OUTPUT=FOLDER, not \"%s\"", option->name, value));
}

static bool set_min_score(UNUSED const Option *option, char *value, void *settings, Error *error) {
    DataOptions *options = settings;
    char *end = NULL;
    options->has_min_score = true;
    options->min_score = strtod(value, &end);
    return (end > value && !*end && !isnan(options->min_score)) ||
           FAIL_USAGE(error, "--min-score takes a number, not \"%s\"", value);
}

#define FIELD(setter, name) setter, offsetof(DataOptions, name)
#define TEXT(name) FIELD(option_set_text_once, name)

const Option data_options[] = {
    {"--columns", "A,B,...", "name the columns of a table without a header", TEXT(columns), .commands = FOR_ALL},
    {"--input", "NAME=COLUMNS", "read an input from a column, a list, or a run such as p1..p784",
     FIELD(add_setting, inputs), .commands = FOR_ALL},
    {"--labels", "NAME=A,B,...", "number an input's text labels in this order", FIELD(add_setting, labels),
     .commands = FOR_ALL},
    {"--separator", "CHAR", "a table's separator, or tab or space (default: by content)", set_separator,
     .commands = FOR_ALL},
    {"--quotes", "double|none", "whether quotation marks enclose a table's cells", set_quotes, .commands = FOR_ALL},
    {"--decimal", ".|,", "a table's decimal mark (default: by content)", set_decimal, .commands = FOR_ALL},
    {"--encoding", "NAME", "of text that is not UTF-8 or UTF-16, such as windows-1252", TEXT(files.encoding),
     .commands = FOR_ALL},
    {"--skip-lines", "N", "ignore the first N lines of each table", FIELD(option_set_number, skip_lines), 0, INT64_MAX,
     .commands = FOR_ALL},
    {"--unreadable-images", "stop|skip", "list them and stop (default), or leave out their rows", set_unreadable_images,
     .commands = FOR_ALL},
    {"--images", "DIR", "where a COCO file's images are (default: nearby)", TEXT(image_folder), .commands = FOR_ALL},
    {"--split", "train|val|test", "the images of a YOLO data.yaml to read (default: val)", FIELD(set_split, yolo_split),
     .commands = FOR_EVAL | FOR_PREDICT},
    {"--max-expansion", "N", "let compressed data grow N times (default 500)", FIELD(option_set_number, max_expansion),
     1, INT64_MAX, .commands = FOR_ALL},
    {"--cache-dir", "DIR", "where converted rows are kept (default $TMPDIR or /var/tmp)", TEXT(files.cache_dir),
     .commands = FOR_ALL},
    {"--data-memory", "SIZE", "keep up to this much training data in memory (8M, or more if steps wait)",
     FIELD(option_set_size, resident_bytes), .commands = FOR_ALL},
    {"--id", "A,B,...", "copy these columns of the data to the predictions", FIELD(add_repeat, ids),
     .commands = FOR_PREDICT | FOR_GENERATE},
    {"--format", "NAME", "csv, tsv, jsonl, parquet or npz (default: by --out's ending, or csv)", TEXT(format),
     .commands = FOR_PREDICT | FOR_GENERATE},
    {"--outputs", "A,B,...", "write only these outputs, in this order", TEXT(outputs), .commands = FOR_PREDICT},
    {"--decode", "OUTPUT=INPUT", "write an output's numbers as that input's text labels", FIELD(add_setting, decodes),
     .commands = FOR_PREDICT},
    {"--draw", "OUTPUT=FOLDER", "write each image as a PNG with that output's boxes, corners or mask",
     FIELD(set_output_folder, draw), .commands = FOR_PREDICT},
    {"--min-score", "X", "draw those whose OUTPUT_scores is at least this (default 0.5)", set_min_score,
     .commands = FOR_PREDICT},
    {"--no-truth", NULL, "draw only the predictions", FIELD(option_set_switch, no_truth), .commands = FOR_PREDICT},
    {"--masks", "OUTPUT=FOLDER", "write that output as a PNG of classes for each image",
     FIELD(set_output_folder, masks), .commands = FOR_PREDICT},
    {0},
};
