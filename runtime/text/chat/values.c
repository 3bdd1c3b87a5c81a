// JSON's values, behaving as Python's do.
#include "common/bytes/json_span.h"
#include "common/macros.h"
#include "runtime/text/characters.h"
#include "runtime/text/chat/rendering.h"

#include <float.h>
#include <stdarg.h>
#include <stdlib.h>

enum { VALUE_WORK = 64, MAX_VALUE_DEPTH = 100 };

_Noreturn void rendering_fail(Rendering *rendering, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_vformat(rendering->error, format, arguments);
    va_end(arguments);
    error_format_prefix(rendering->error, "line %d: ", rendering->at->line);
    longjmp(rendering->on_error, 1);
}

_Noreturn void rendering_refuse(Rendering *rendering, const char *what) {
    Span name = rendering->at->name;
    rendering_fail(rendering, "%s `%.*s` is not supported, or not with these values", what, (int)name.length,
                   name.text);
}

void spend(Rendering *rendering, int64_t work) {
    if ((rendering->work_left -= work) < 0)
        rendering_fail(rendering, "it takes too much work");
}

json_t *keep(Rendering *rendering, json_t *value) {
    if (json_array_append_new(rendering->kept, value) != 0)
        rendering_fail(rendering, "out of memory");
    spend(rendering, VALUE_WORK);
    return value;
}

json_t *make_text(Rendering *rendering, Span text) {
    spend(rendering, text.length);
    return keep(rendering, json_stringn_nocheck(text.text, text.length));
}

json_t *make_integer(Rendering *rendering, int64_t number) {
    if (number < INT32_MIN || number > INT32_MAX)
        rendering_fail(rendering, "numbers beyond 32 bits are not supported");
    return keep(rendering, json_integer(number));
}

void add_text(Rendering *rendering, TextBuffer *buffer, Span text) {
    spend(rendering, text.length + 1);
    if (!buffer_add(buffer, text, rendering->error))
        rendering_fail(rendering, "out of memory");
}

json_t *take_scratch(Rendering *rendering) {
    Span text = buffer_span(&rendering->scratch);
    rendering->scratch.length = 0;
    return make_text(rendering, text);
}

// So that no value is part of itself, and that none is too deep or too large to compare or to free.
static void check_part(Rendering *rendering, json_t *value, int depth) {
    if (!value || json_object_get(value, NAMESPACE_MARK) || depth > MAX_VALUE_DEPTH)
        rendering_fail(rendering, "a value that is undefined, a namespace or very deep cannot be part of another");
    spend(rendering, sizeof(json_t *));
    for (size_t i = 0; i < json_array_size(value); i++)
        check_part(rendering, json_array_get(value, i), depth + 1);
    for (void *entry = json_object_iter(value); entry; entry = json_object_iter_next(value, entry))
        check_part(rendering, json_object_iter_value(entry), depth + 1);
}

void append(Rendering *rendering, json_t *list, json_t *item) {
    check_part(rendering, item, 0);
    if (json_array_append(list, item) != 0)
        rendering_fail(rendering, "out of memory");
}

void put(Rendering *rendering, json_t *object, Span key, json_t *value) {
    check_part(rendering, value, 0);
    spend(rendering, VALUE_WORK + key.length);
    if (json_object_setn_nocheck(object, key.text, key.length, value) != 0)
        rendering_fail(rendering, "out of memory");
}

static const char *kind_of(const json_t *value) {
    static const char *const kinds[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list", [JSON_STRING] = "a text", [JSON_INTEGER] = "a number",
        [JSON_REAL] = "a fraction",  [JSON_TRUE] = "true",    [JSON_FALSE] = "false",   [JSON_NULL] = "none"};
    return value ? kinds[json_typeof(value)] : "an undefined value";
}

Span as_text(Rendering *rendering, const json_t *value) {
    if (!json_is_string(value))
        rendering_fail(rendering, "a text is needed, not %s", kind_of(value));
    spend(rendering, (int64_t)json_string_length(value) / 8);
    return span_of_json(value);
}

int64_t as_integer(Rendering *rendering, const json_t *value) {
    if (!json_is_integer(value) && !json_is_boolean(value))
        rendering_fail(rendering, "a whole number is needed, not %s", kind_of(value));
    return json_is_true(value) ? 1 : json_integer_value(make_integer(rendering, json_integer_value(value)));
}

bool is_truthy(const json_t *value) {
    return json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) ||
           json_array_size(value) || json_object_size(value);
}

bool are_equal(Rendering *rendering, const json_t *a, const json_t *b) {
    spend(rendering, VALUE_WORK + (int64_t)json_string_length(a) / 8);
    if ((json_is_number(a) || json_is_boolean(a)) && (json_is_number(b) || json_is_boolean(b)))
        return json_number_value(a) + json_is_true(a) == json_number_value(b) + json_is_true(b);
    if (json_is_array(a) || json_is_object(a))
        check_part(rendering, (json_t *)a, 0);
    return a == b || json_equal(a, b);
}

json_t *items_of(Rendering *rendering, json_t *value) {
    if (json_is_array(value))
        return value;
    json_t *items = keep(rendering, json_array());
    if (json_is_object(value)) {
        for (void *entry = json_object_iter(value); entry; entry = json_object_iter_next(value, entry))
            append(rendering, items,
                   make_text(rendering, (Span){json_object_iter_key(entry), (int64_t)json_object_iter_key_len(entry)}));
        return items;
    }
    if (value && !json_is_string(value))
        rendering_fail(rendering, "%s has no items", kind_of(value));
    for (Span rest = printed(rendering, value); rest.length > 0; rest = span_from(rest, character_length(*rest.text)))
        append(rendering, items, make_text(rendering, (Span){rest.text, character_length(*rest.text)}));
    return items;
}

bool contains(Rendering *rendering, json_t *container, const json_t *item) {
    if (json_is_string(container)) {
        Span text = as_text(rendering, container), part = as_text(rendering, item);
        return memmem(text.text, text.length, part.text, part.length) != NULL;
    }
    json_t *items = items_of(rendering, container);
    for (size_t i = 0; i < json_array_size(items); i++)
        if (are_equal(rendering, json_array_get(items, i), item))
            return true;
    return false;
}

json_t *item_at(Rendering *rendering, json_t *container, const json_t *key) {
    if (!container)
        rendering_fail(rendering, "it takes a part of an undefined value");
    if (json_is_object(container) && json_is_string(key))
        return json_object_getn(container, json_string_value(key), as_text(rendering, key).length);
    if (!(json_is_integer(key) || json_is_boolean(key)) || !(json_is_array(container) || json_is_string(container)))
        return NULL;
    json_t *items = items_of(rendering, container);
    int64_t index = as_integer(rendering, key);
    return json_array_get(items, index < 0 ? json_array_size(items) + index : (size_t)index);
}

// ---- As text. ----

static Span print_number(Rendering *rendering, const json_t *number) {
    char text[32];
    double real = json_real_value(number);
    if (json_is_integer(number))
        snprintf(text, sizeof text, "%lld", json_integer_value(number));
    for (int digits = DBL_DIG; json_is_real(number) && digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, real);
        if (strtod(text, NULL) == real)
            break;
    }
    if (strchr(text, 'e') || strchr(text, ','))
        rendering_fail(rendering, "printing the number %s is not supported", text);
    if (json_is_real(number) && !strchr(text, '.'))
        memcpy(text + strlen(text), ".0", sizeof ".0");
    return as_text(rendering, make_text(rendering, span_of(text)));
}

Span printed(Rendering *rendering, const json_t *value) {
    if (json_is_array(value) || json_is_object(value))
        rendering_fail(rendering, "printing %s is not supported", kind_of(value));
    if (json_is_string(value))
        return as_text(rendering, value);
    if (json_is_number(value))
        return print_number(rendering, value);
    if (!value)
        return span_of("");
    if (json_is_null(value))
        return span_of("None");
    return span_of(json_is_true(value) ? "True" : "False");
}

static void write_text(Rendering *rendering, const char *text) {
    add_text(rendering, &rendering->scratch, span_of(text));
}

static void write_json_string(Rendering *rendering, Span text) {
    static const char meanings[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    write_text(rendering, "\"");
    for (const char *at = text.text; at < span_end(text); at++) {
        const char *escaped = memchr(meanings, *at, sizeof meanings - 1);
        char spelling[8] = {*at};
        if (escaped)
            snprintf(spelling, sizeof spelling, "\\%c", letters[escaped - meanings]);
        else if ((uint8_t)*at < ' ')
            snprintf(spelling, sizeof spelling, "\\u%04x", (uint8_t)*at);
        write_text(rendering, spelling);
    }
    write_text(rendering, "\"");
}

static void write_line_break(Rendering *rendering, int64_t indent, int depth) {
    write_text(rendering, indent < 0 ? "" : "\n");
    for (int64_t i = 0; i < indent * depth; i++)
        write_text(rendering, " ");
}

// As Python's json.dumps does, without ensure_ascii.
static void write_json(Rendering *rendering, json_t *value, int64_t indent, int depth) {
    if (json_is_string(value)) {
        write_json_string(rendering, as_text(rendering, value));
        return;
    }
    if (!json_is_array(value) && !json_is_object(value)) {
        const char *word = json_is_null(value) ? "null" : json_is_true(value) ? "true" : "false";
        write_text(rendering, json_is_number(value) ? print_number(rendering, value).text : word);
        return;
    }
    json_t *items = items_of(rendering, value);
    write_text(rendering, json_is_array(value) ? "[" : "{");
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        if (i > 0)
            write_text(rendering, indent < 0 ? ", " : ",");
        write_line_break(rendering, indent, depth + 1);
        write_json(rendering, item, indent, depth + 1);
        if (json_is_object(value)) {
            write_text(rendering, ": ");
            write_json(rendering, item_at(rendering, value, item), indent, depth + 1);
        }
    }
    if (json_array_size(items) > 0)
        write_line_break(rendering, indent, depth);
    write_text(rendering, json_is_array(value) ? "]" : "}");
}

json_t *to_json(Rendering *rendering, json_t *value, int64_t indent) {
    check_part(rendering, value, 0);
    write_json(rendering, value, indent, 0);
    return take_scratch(rendering);
}
