#include "frontend/tokenizer/reading.h"

#include "common/base/file.h"
#include "support/path.h"

#include <stdarg.h>

_Noreturn void reading_fail(Reading *reading, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_vformat(reading->error, format, arguments);
    va_end(arguments);
    if (reading->part)
        error_format_prefix(reading->error, "%s: ", reading->part);
    error_format_prefix(reading->error, "%s: ", reading->file);
    longjmp(reading->on_error, 1);
}

json_t *reading_keep(Reading *reading, json_t *value) {
    if (json_array_append_new(reading->documents, value) != 0)
        reading_fail(reading, "out of memory");
    return value;
}

json_t *reading_parse(Reading *reading, const char *text) {
    if (has_prefix(text, "version https"))
        reading_fail(reading, "it is a Git LFS pointer, not the file itself; run `git lfs pull`");
    json_error_t fault;
    // A configuration's model_max_length may be too large for an integer.
    json_t *value = json_loads(text, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &fault);
    if (!value)
        reading_fail(reading, "it is not valid JSON: line %d, column %d: %s", fault.line, fault.column, fault.text);
    if (!json_is_object(reading_keep(reading, value)))
        reading_fail(reading, "it must be a JSON object");
    return value;
}

const char *reading_path_of(const Reading *reading, const char *name) {
    return path_sibling(reading->scratch, reading->files->path, name);
}

json_t *member(const json_t *object, const char *name) {
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

Span need_text(Reading *reading, const json_t *value, const char *what) {
    if (!json_is_string(value))
        reading_fail(reading, "%s must be a string", what);
    return (Span){json_string_value(value), (int64_t)json_string_length(value)};
}

json_t *need_list(Reading *reading, json_t *value, const char *what) {
    if (!json_is_array(value))
        reading_fail(reading, "%s must be a list", what);
    return value;
}

int32_t need_count(Reading *reading, const json_t *value, const char *what) {
    double number = json_is_number(value) ? json_number_value(value) : -1;
    if (number < 0 || number >= MAX_TOKEN_COUNT || number != (int32_t)number)
        reading_fail(reading, "%s must be a whole number from 0 to %d", what, MAX_TOKEN_COUNT - 1);
    return (int32_t)number;
}

bool read_truth(Reading *reading, const json_t *object, const char *name, bool otherwise) {
    const json_t *value = member(object, name);
    if (value && !json_is_boolean(value))
        reading_fail(reading, "%s must be true or false", name);
    return value ? json_is_true(value) : otherwise;
}

DlcText keep_text(Reading *reading, Span text) {
    return (DlcText){arena_string(reading->arena, text.text, text.length), text.length};
}

const char *enter_component(Reading *reading, const json_t *component, const char *role) {
    reading->part = role;
    Span type = need_text(reading, member(component, "type"), "its type");
    reading->part = arena_format(reading->scratch, "%s %s", role, describe_span(type).text);
    return type.text;
}

_Noreturn void refuse_component(Reading *reading, const char *role, const char *type) {
    reading->part = NULL;
    reading_fail(reading, "the %s %s is not supported", role, describe_span(span_of(type)).text);
}

void add_token(Reading *reading, Span spelling, int32_t token) {
    while (reading->spellings.count <= token)
        vec_push(reading->scratch, &reading->spellings, (Span){0});
    Span *known = &reading->spellings.items[token];
    if (known->text && !span_equal(*known, spelling))
        reading_fail(reading, "%s and %s both have the id %d", describe_span(*known).text, describe_span(spelling).text,
                     token);
    *known = spelling;
    *map_slot(reading->scratch, &reading->tokens, spelling.text, spelling.length) =
        arena_copy(reading->scratch, &token, sizeof token);
}

int32_t find_token(const Reading *reading, Span spelling) {
    const int32_t *token = map_get(&reading->tokens, spelling.text, spelling.length);
    return token ? *token : DLC_NO_TOKEN;
}

const char *configured_token(const json_t *value) {
    return json_string_value(json_is_object(value) ? member(value, "content") : value);
}
