#include "common/base/tensor.h"
#include "common/macros.h"
#include "common/weights/matcher.h"

// The most that are shown.
enum { LINES_IN_ERROR = 20, LINES_BEFORE_SUMMARY = 4, LAYERS = 24, NAMES_IN_LAYER = 4 };

static void append_problems(const Matcher *matcher, size_t most, Error *message) {
    for (Problem kind = 0; kind < PROBLEM_COUNT; kind++) {
        size_t count = json_array_size(matcher->problems[kind]);
        for (size_t i = 0; i < MIN(count, most); i++)
            error_append(message, "\n  %s", json_string_value(json_array_get(matcher->problems[kind], i)));
        if (count > most)
            error_append(message, "\n  and %zu more like that", count - most);
    }
}

// With * for each position in a list, so that a stack of like layers takes one name.
static Description pattern_of(const char *name) {
    Description pattern = {""};
    for (size_t used = 0; *name && used + 1 < sizeof pattern.text; used++) {
        bool starts_part = used == 0 || pattern.text[used - 1] == '.';
        size_t digits = starts_part ? strspn(name, "0123456789") : 0;
        bool is_position = digits && name[digits] == '.';
        pattern.text[used] = (char)(is_position ? '*' : *name);
        name += is_position ? digits : 1;
    }
    return pattern;
}

// `layers` has an entry [loaded, all, {pattern of each name that was not}] under each first part of a name.
static void count_in_layer(json_t *layers, const char *name, bool is_loaded) {
    size_t length = strcspn(name, ".");
    if (!json_object_getn(layers, name, length))
        json_object_setn_new_nocheck(layers, name, length, json_pack("[ii{}]", 0, 0));
    const json_t *layer = json_object_getn(layers, name, length);
    json_t *loaded = json_array_get(layer, 0), *all = json_array_get(layer, 1);
    json_integer_set(loaded, json_integer_value(loaded) + is_loaded);
    json_integer_set(all, json_integer_value(all) + 1);
    if (!is_loaded && name[length])
        json_object_set_new_nocheck(json_array_get(layer, 2), pattern_of(name + length + 1).text, json_null());
}

static void append_patterns(json_t *patterns, Error *summary) {
    int shown = 0;
    for (void *at = json_object_iter(patterns); at && shown <= NAMES_IN_LAYER;
         at = json_object_iter_next(patterns, at), shown++)
        error_append(summary, "%s%s", shown ? ", " : "", shown < NAMES_IN_LAYER ? json_object_iter_key(at) : "...");
}

static void append_layer(const char *name, const json_t *layer, bool is_in_program, Error *summary) {
    long long loaded = json_integer_value(json_array_get(layer, 0)), all = json_integer_value(json_array_get(layer, 1));
    if (!is_in_program)
        error_append(summary, "\n  %s: %lld skipped, not in the program", name, all);
    else if (loaded == 0 || loaded == all)
        error_append(summary, "\n  %s: %s %lld loaded", name, loaded ? "all" : "none of", all);
    else {
        error_append(summary, "\n  %s: %lld of %lld loaded, but not ", name, loaded, all);
        append_patterns(json_array_get(layer, 2), summary);
    }
}

// Takes over the object. Of many layers, those that were loaded whole are left out first.
static void append_layers(json_t *layers, bool are_in_program, Error *summary) {
    size_t shown = 0, count = json_object_size(layers);
    for (void *at = json_object_iter(layers); at && shown < LAYERS; at = json_object_iter_next(layers, at)) {
        const json_t *layer = json_object_iter_value(at);
        if (count > LAYERS && json_equal(json_array_get(layer, 0), json_array_get(layer, 1)))
            continue;
        append_layer(json_object_iter_key(at), layer, are_in_program, summary);
        shown++;
    }
    if (shown < count)
        error_append(summary, "\n  and %zu more layers%s", count - shown, shown < LAYERS ? ", all loaded" : "");
    json_decref(layers);
}

static void append_summary(const Matcher *matcher, Error *summary) {
    const DlcProgram *program = matcher->program;
    json_t *layers = json_object(), *unknown_layers = json_object();
    long long loaded = 0, all = 0;
    for (int64_t i = 0; i < program->state_count; i++) {
        if (!is_model_state(&program->states[i]))
            continue;
        count_in_layer(layers, program->states[i].tensor.name, matcher->matches[i].file != NULL);
        loaded += matcher->matches[i].file != NULL;
        all++;
    }
    for (size_t i = 0; i < json_array_size(matcher->unknown); i++)
        count_in_layer(unknown_layers, json_string_value(json_array_get(json_array_get(matcher->unknown, i), 2)),
                       false);
    error_append(summary, "--partial loaded %lld of the program's %lld tensors%s", loaded, all,
                 loaded < all ? ", and the rest keep their initial values:" : ":");
    append_layers(layers, true, summary);
    append_layers(unknown_layers, false, summary);
}

static bool report_partial(const Matcher *matcher, Error *error) {
    const WeightsRequest *request = matcher->request;
    bool has_match = matcher->program->state_count == 0;
    for (int i = 0; i < request->count; i++)
        has_match |= matcher->gave_something[i];
    if (!has_match) {
        error_format(error, "--partial: nothing in");
        for (int i = 0; i < request->count; i++)
            error_append(error, "%s %s", i ? " or" : "", request->sources[i].path);
        error_append(error, " matches the program");
        append_problems(matcher, LINES_BEFORE_SUMMARY, error);
        advise_prefix(matcher, error);
        return false;
    }
    for (int i = 0; i < request->count && matcher->program->state_count; i++)
        if (!matcher->gave_something[i])
            note(matcher->messages, "warning: --partial: nothing in %s matches the program", request->sources[i].path);
    Error message = {.message = "--partial skips:"};
    append_problems(matcher, LINES_BEFORE_SUMMARY, &message);
    advise_prefix(matcher, &message);
    note(matcher->messages, "%s", message.message);
    Error summary = {0};
    append_summary(matcher, &summary);
    note(matcher->messages, "%s", summary.message);
    return true;
}

bool report_mismatches(const Matcher *matcher, Error *error) {
    size_t total = 0;
    for (Problem kind = 0; kind < PROBLEM_COUNT; kind++)
        total += json_array_size(matcher->problems[kind]);
    if (total == 0)
        return true;
    if (matcher->request->partial)
        return report_partial(matcher, error);
    error_format(error, "the weights do not match the program");
    append_problems(matcher, LINES_IN_ERROR, error);
    if (!matcher->request->resuming)
        advise_prefix(matcher, error);
    error_append(error, matcher->request->resuming
                            ? "\n  To start a new run from these weights, use --weights FILE --partial."
                            : "\n  --partial loads what matches.");
    return false;
}
