#include "runtime/images/annotations/yolo_config.h"

#include "common/bytes/bounds.h"
#include "common/bytes/bytes.h"
#include "common/macros.h"
#include "runtime/data/values/number.h"
#include "runtime/images/annotations/lines.h"

#include <math.h>
#include <stdlib.h>
#include <yaml.h>

enum { MOST_YAML_BYTES = 4 << 20 };

const char *const yolo_split_names[YOLO_SPLIT_COUNT] = {"train", "val", "test"};

static bool name_class(YoloClasses *classes, int64_t number, Span name, Error *error) {
    if (number >= DATA_MAX_LABELS)
        return FAIL(error, "there are more than the limit of %d classes", DATA_MAX_LABELS);
    if (!RESERVE(classes->names, classes->capacity, number + 1, error))
        return false;
    if (classes->names[number])
        return FAIL(error, "class %jd has two names", number);
    classes->count = MAX(classes->count, number + 1);
    return name.length == 0 || (classes->names[number] = allocate_text(error, "%.*s", (int)name.length, name.text));
}

// A blank line keeps its number, as it does in the tools that write the labels.
static bool take_name(void *classes, Span line, int64_t number, Error *error) {
    return name_class(classes, number - 1, line, error);
}

bool yolo_read_names(Extent file, const DataOptions *options, YoloConfig *config, Error *error) {
    return read_lines(file, options, take_name, &config->classes, error);
}

// ---- YAML. Only the top level's values, and the lists and mappings that those are, matter. ----

typedef struct {
    YoloConfig *config;
    int depth;
    bool is_in_mapping; // at depth 2
    int64_t items[2];   // seen so far in what is open at depth 1 and 2. A mapping's keys are the even ones.
    char key[16];       // at the top level
    int64_t class_number;
} YamlReader;

static bool take_class(YamlReader *reader, Span text, Error *error) {
    int64_t item = reader->items[1];
    if (!reader->is_in_mapping || item % 2 == 1)
        return name_class(&reader->config->classes, reader->is_in_mapping ? reader->class_number : item, text, error);
    double number;
    if (text.length == 0 || number_scan(text.text, span_end(text), 0, &number) != span_end(text) || number < 0 ||
        number != floor(number))
        return FAIL(error, "%s is not the number of a class", describe_span(text).text);
    reader->class_number = (int64_t)fmin(number, DATA_MAX_LABELS);
    return true;
}

static bool take_scalar(YamlReader *reader, Span text, Error *error) {
    YoloConfig *config = reader->config;
    if (reader->depth == 1 && reader->items[0] % 2 == 0) {
        snprintf(reader->key, sizeof reader->key, "%.*s", (int)text.length, text.text);
        config->classes.has_key_points |= strcmp(reader->key, "kpt_shape") == 0;
        return true;
    }
    if (reader->depth == 2 && strcmp(reader->key, "names") == 0)
        return take_class(reader, text, error);
    if (span_is_one_of(text, (const char *const[]){"", "~", "null", NULL}))
        return true;
    if (strcmp(reader->key, "path") == 0 && !config->root)
        return (config->root = allocate_text(error, "%.*s", (int)text.length, text.text)) != NULL;
    for (YoloSplit split = 0; split < YOLO_SPLIT_COUNT; split++)
        if (strcmp(reader->key, yolo_split_names[split]) == 0)
            return names_adopt(&config->splits[split], allocate_text(error, "%.*s", (int)text.length, text.text),
                               error);
    return true;
}

static bool take_event(YamlReader *reader, const yaml_event_t *event, Error *error) {
    bool is_wanted = reader->depth == 1 || reader->depth == 2;
    switch (event->type) {
    case YAML_MAPPING_START_EVENT:
    case YAML_SEQUENCE_START_EVENT:
        if (++reader->depth == 2) {
            reader->is_in_mapping = event->type == YAML_MAPPING_START_EVENT;
            reader->items[1] = 0;
        }
        return reader->depth <= DATA_MAX_NESTING || FAIL(error, "the values are nested too deeply");
    case YAML_MAPPING_END_EVENT:
    case YAML_SEQUENCE_END_EVENT: reader->depth--; break;
    case YAML_SCALAR_EVENT: {
        Span text = {(const char *)event->data.scalar.value, (int64_t)event->data.scalar.length};
        if (is_wanted && !take_scalar(reader, span_trim(text), error))
            return false;
        break;
    }
    case YAML_ALIAS_EVENT: break;
    default: return true;
    }
    if (reader->depth == 1 || reader->depth == 2) // a value has ended there
        reader->items[reader->depth - 1]++;
    return true;
}

static bool refuse_yaml(const yaml_parser_t *parser, Error *error) {
    const char *cause = parser->problem ? parser->problem : "out of memory";
    if (parser->error == YAML_READER_ERROR)
        return FAIL(error, "byte %zu: it is not UTF-8 text (%s); name its encoding, as in --encoding windows-1252",
                    parser->problem_offset, cause);
    return FAIL(error, "line %zu: it is not valid YAML (%s)", parser->problem_mark.line + 1, cause);
}

static bool parse_yaml(Span text, YoloConfig *config, Error *error) {
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return FAIL_OUT_OF_MEMORY(error);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text.text, text.length);
    YamlReader reader = {.config = config};
    bool ok = true;
    for (bool has_ended = false; ok && !has_ended;) {
        yaml_event_t event;
        if (!(ok = yaml_parser_parse(&parser, &event) || refuse_yaml(&parser, error)))
            break;
        ok = take_event(&reader, &event, error) || FAIL_WITHIN(error, "line %zu: ", event.start_mark.line + 1);
        has_ended = event.type == YAML_DOCUMENT_END_EVENT || event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    return ok;
}

bool yolo_read_yaml(Extent file, const DataOptions *options, YoloConfig *config, Error *error) {
    Span text;
    bool ok = read_text(file, MOST_YAML_BYTES, options, &text, error) && parse_yaml(text, config, error);
    free((char *)text.text);
    return ok;
}

void yolo_config_free(YoloConfig *config) {
    free(config->classes.path);
    for (int64_t i = 0; i < config->classes.count; i++)
        free(config->classes.names[i]);
    free((void *)config->classes.names);
    free(config->root);
    for (YoloSplit split = 0; split < YOLO_SPLIT_COUNT; split++)
        names_free(&config->splits[split]);
    *config = (YoloConfig){0};
}
