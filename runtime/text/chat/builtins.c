// The functions, methods, filters and tests. Each is known by its name together with its number of arguments.
#include "runtime/text/characters.h"
#include "runtime/text/chat/rendering.h"

#include <time.h>

static bool is_call(const Rendering *rendering, const TemplateArguments *arguments, const char *name, int count) {
    return span_is(rendering->at->name, name) && arguments->count == count && !arguments->keywords;
}

// ---- Texts. ----

// Python counts the four separators of ASCII as white space too.
static bool is_stripped(Rendering *rendering, Span character, const json_t *characters) {
    int32_t code = character_take(character, &(int64_t){0});
    if (!characters || json_is_null(characters))
        return character_is_space(code) || (code >= 0x1C && code <= 0x1F);
    Span all = as_text(rendering, characters);
    return memmem(all.text, all.length, character.text, character.length) != NULL;
}

static json_t *strip(Rendering *rendering, Span text, const json_t *characters, bool at_start, bool at_end) {
    while (at_start && text.length > 0 &&
           is_stripped(rendering, (Span){text.text, character_length(*text.text)}, characters))
        text = span_from(text, character_length(*text.text));
    for (int64_t last = text.length; at_end && last > 0; text.length = last) {
        character_take_last(text, &last);
        if (!is_stripped(rendering, span_from(text, last), characters))
            break;
    }
    return make_text(rendering, text);
}

static json_t *split(Rendering *rendering, Span text, Span separator) {
    if (separator.length == 0)
        rendering_fail(rendering, "an empty separator is not supported");
    json_t *parts = keep(rendering, json_array());
    for (const char *found; (found = memmem(text.text, text.length, separator.text, separator.length));) {
        append(rendering, parts, make_text(rendering, span_between(text.text, found)));
        text = span_between(found + separator.length, span_end(text));
    }
    append(rendering, parts, make_text(rendering, text));
    return parts;
}

static json_t *join(Rendering *rendering, const json_t *items, Span separator) {
    for (size_t i = 0; i < json_array_size(items); i++) {
        add_text(rendering, &rendering->scratch, i > 0 ? separator : span_of(""));
        add_text(rendering, &rendering->scratch, printed(rendering, json_array_get(items, i)));
    }
    return take_scratch(rendering);
}

// `title` is taken only for a single word, where all agree on what it means.
static json_t *change_case(Rendering *rendering, Span text) {
    Span name = rendering->at->name;
    for (int64_t i = 0; i < text.length; i++) {
        char letter = text.text[i];
        if ((uint8_t)letter >= 0x80 || (span_is(name, "title") && !ascii_is_letter(letter)))
            rendering_refuse(rendering, "the change of case");
        bool is_capital = span_is(name, "upper") || (i == 0 && !span_is(name, "lower"));
        if (ascii_is_letter(letter))
            letter = (char)(is_capital ? letter & ~0x20 : letter | 0x20);
        add_text(rendering, &rendering->scratch, (Span){&letter, 1});
    }
    return take_scratch(rendering);
}

// What is both a method and a filter. NULL for anything else.
static json_t *call_on_text(Rendering *rendering, const TemplateArguments *arguments) {
    json_t *const *items = arguments->items;
    if (is_call(rendering, arguments, "upper", 1) || is_call(rendering, arguments, "lower", 1) ||
        is_call(rendering, arguments, "capitalize", 1) || is_call(rendering, arguments, "title", 1))
        return change_case(rendering, as_text(rendering, items[0]));
    if (is_call(rendering, arguments, "replace", 3))
        return join(rendering, split(rendering, as_text(rendering, items[0]), as_text(rendering, items[1])),
                    as_text(rendering, items[2]));
    return NULL;
}

// ---- Lists and objects. ----

static json_t *pairs_of(Rendering *rendering, json_t *object) {
    if (!json_is_object(object))
        rendering_refuse(rendering, "the call");
    json_t *keys = items_of(rendering, object), *pairs = keep(rendering, json_array());
    for (size_t i = 0; i < json_array_size(keys); i++) {
        json_t *pair = keep(rendering, json_array());
        append(rendering, pair, json_array_get(keys, i));
        append(rendering, pair, item_at(rendering, object, json_array_get(keys, i)));
        append(rendering, pairs, pair);
    }
    return pairs;
}

static bool is_selection(Span name) {
    return span_is(name, "select") || span_is(name, "reject") || span_is(name, "selectattr") ||
           span_is(name, "rejectattr");
}

// The arguments are the items, perhaps a member's name, and perhaps a test's name and its argument.
static json_t *select_items(Rendering *rendering, const TemplateArguments *arguments) {
    Span name = rendering->at->name;
    bool tests_member = span_ends_with(name, span_of("attr"));
    bool keeps_passing = span_starts_with(name, span_of("select"));
    int test_at = tests_member ? 2 : 1; // among the arguments
    if (arguments->keywords || arguments->count < test_at || arguments->count > test_at + 2 ||
        (tests_member && strpbrk(as_text(rendering, arguments->items[1]).text, ".0123456789")))
        rendering_refuse(rendering, "the filter");
    json_t *items = items_of(rendering, arguments->items[0]), *chosen = keep(rendering, json_array());
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        json_t *tested[] = {tests_member ? item_at(rendering, item, arguments->items[1]) : item,
                            arguments->items[test_at + 1]};
        bool passes = arguments->count == test_at ? is_truthy(tested[0])
                                                  : call_test(rendering, as_text(rendering, arguments->items[test_at]),
                                                              tested, arguments->count - test_at);
        spend(rendering, sizeof item);
        if (passes == keeps_passing)
            append(rendering, chosen, item);
    }
    return chosen;
}

bool gives_generator(const TemplateNode *node) {
    return node->kind == NODE_FILTER && (is_selection(node->name) || span_is(node->name, "items"));
}

bool takes_generator(const TemplateNode *node) {
    Span name = node->name;
    return node->kind == NODE_FILTER &&
           (is_selection(name) || span_is(name, "list") || span_is(name, "join") || span_is(name, "first"));
}

// ---- The calls. ----

static json_t *format_now(Rendering *rendering, Span format) {
    char text[256];
    time_t now = time(NULL);
    size_t length = strftime(text, sizeof text, format.text, localtime_r(&now, &(struct tm){0}));
    if (length == 0 || span_utf8_length((Span){text, (int64_t)length}) < (int64_t)length)
        rendering_refuse(rendering, "the function");
    return make_text(rendering, (Span){text, (int64_t)length});
}

json_t *call_function(Rendering *rendering, const TemplateArguments *arguments) {
    json_t *const *items = arguments->items;
    if (is_call(rendering, arguments, "raise_exception", 1)) {
        Span reason = printed(rendering, items[0]);
        rendering_fail(rendering, "it refuses these messages: %.*s", (int)strcspn(reason.text, "\n\x1b"), reason.text);
    }
    if (is_call(rendering, arguments, "strftime_now", 1))
        return format_now(rendering, as_text(rendering, items[0]));
    if (span_is(rendering->at->name, "namespace") && arguments->count == 0) {
        json_t *namespace = arguments->keywords ? arguments->keywords : keep(rendering, json_object());
        put(rendering, namespace, span_of(NAMESPACE_MARK), json_true());
        return namespace;
    }
    if (!is_call(rendering, arguments, "range", 1) && !is_call(rendering, arguments, "range", 2))
        rendering_refuse(rendering, "the function");
    json_t *numbers = keep(rendering, json_array());
    int64_t end = as_integer(rendering, items[arguments->count - 1]);
    for (int64_t i = arguments->count == 2 ? as_integer(rendering, items[0]) : 0; i < end; i++)
        append(rendering, numbers, make_integer(rendering, i));
    return numbers;
}

json_t *call_method(Rendering *rendering, const TemplateArguments *arguments) {
    json_t *const *items = arguments->items;
    if (is_call(rendering, arguments, "items", 1))
        return pairs_of(rendering, items[0]);
    if (json_is_object(items[0]) &&
        (is_call(rendering, arguments, "get", 2) || is_call(rendering, arguments, "get", 3))) {
        json_t *found = item_at(rendering, items[0], items[1]);
        json_t *fallback = arguments->count == 3 ? items[2] : json_null();
        return found ? found : fallback;
    }
    if (!json_is_string(items[0]))
        rendering_refuse(rendering, "the method");
    Span text = as_text(rendering, items[0]), name = rendering->at->name;
    if ((span_is(name, "strip") || span_is(name, "lstrip") || span_is(name, "rstrip")) && arguments->count <= 2)
        return strip(rendering, text, items[1], !span_is(name, "rstrip"), !span_is(name, "lstrip"));
    if (is_call(rendering, arguments, "split", 2))
        return split(rendering, text, as_text(rendering, items[1]));
    if (is_call(rendering, arguments, "startswith", 2))
        return json_boolean(span_starts_with(text, as_text(rendering, items[1])));
    if (is_call(rendering, arguments, "endswith", 2))
        return json_boolean(span_ends_with(text, as_text(rendering, items[1])));
    json_t *result = call_on_text(rendering, arguments);
    if (!result)
        rendering_refuse(rendering, "the method");
    return result;
}

json_t *call_filter(Rendering *rendering, const TemplateArguments *arguments) {
    json_t *const *items = arguments->items, *indent = json_object_get(arguments->keywords, "indent");
    if (is_selection(rendering->at->name))
        return select_items(rendering, arguments);
    if (is_call(rendering, arguments, "trim", 1))
        return strip(rendering, printed(rendering, items[0]), NULL, true, true);
    if (is_call(rendering, arguments, "string", 1))
        return make_text(rendering, printed(rendering, items[0]));
    if (is_call(rendering, arguments, "length", 1) || is_call(rendering, arguments, "count", 1))
        return make_integer(rendering, (int64_t)json_array_size(items_of(rendering, items[0])));
    if (is_call(rendering, arguments, "list", 1))
        return items_of(rendering, items[0]);
    if (is_call(rendering, arguments, "items", 1))
        return pairs_of(rendering, items[0]);
    if (is_call(rendering, arguments, "first", 1) || is_call(rendering, arguments, "last", 1))
        return item_at(rendering, items_of(rendering, items[0]),
                       make_integer(rendering, span_is(rendering->at->name, "first") ? 0 : -1));
    if (is_call(rendering, arguments, "join", 1) || is_call(rendering, arguments, "join", 2))
        return join(rendering, items_of(rendering, items[0]), printed(rendering, items[1]));
    if (is_call(rendering, arguments, "default", 2))
        return items[0] ? items[0] : items[1];
    if (is_call(rendering, arguments, "tojson", 1))
        return to_json(rendering, items[0], -1);
    if (span_is(rendering->at->name, "tojson") && arguments->count == 1 && json_object_size(arguments->keywords) == 1 &&
        json_integer_value(indent) > 0)
        return to_json(rendering, items[0], as_integer(rendering, indent));
    json_t *result = call_on_text(rendering, arguments);
    if (!result)
        rendering_refuse(rendering, "the filter");
    return result;
}

bool call_test(Rendering *rendering, Span name, json_t *const *arguments, int count) {
    json_t *value = arguments[0];
    bool has_items = !value || json_is_string(value) || json_is_array(value) || json_is_object(value);
    const struct {
        const char *name;
        bool result;
    } kinds[] = {{"defined", value != NULL},
                 {"undefined", !value},
                 {"none", json_is_null(value)},
                 {"true", json_is_true(value)},
                 {"false", json_is_false(value)},
                 {"boolean", json_is_boolean(value)},
                 {"integer", json_is_integer(value)},
                 {"number", json_is_number(value) || json_is_boolean(value)},
                 {"string", json_is_string(value)},
                 {"mapping", json_is_object(value)},
                 {"iterable", has_items},
                 {"sequence", has_items}};
    for (size_t i = 0; count == 1 && i < sizeof kinds / sizeof *kinds; i++)
        if (span_is(name, kinds[i].name))
            return kinds[i].result;
    if (count == 1 && (span_is(name, "odd") || span_is(name, "even")))
        return (as_integer(rendering, value) % 2 != 0) == span_is(name, "odd");
    if (count == 2 && (span_is(name, "equalto") || span_is(name, "eq") || span_is(name, "==") || span_is(name, "ne")))
        return are_equal(rendering, value, arguments[1]) != span_is(name, "ne");
    if (count == 2 && span_is(name, "in"))
        return contains(rendering, arguments[1], value);
    rendering_fail(rendering, "the test %s is not supported", describe_span(name).text);
}
