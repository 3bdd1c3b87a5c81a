#include <stdlib.h>

#include "common/base/tensor.h"
#include "common/bytes/bytes.h"
#include "common/macros.h"
#include "common/weights/base.h"
#include "common/weights/matcher.h"

// The most that are shown.
enum { LINES_IN_ERROR = 20, LINES_BEFORE_SUMMARY = 4, LAYERS = 24, NAMES_IN_LAYER = 4 };

static void append_problems(const Matcher *matcher, size_t most, Error *message) {
    for (Problem kind = 0; kind < PROBLEM_COUNT; kind++) {
        size_t count = matcher->problems[kind].count;
        for (size_t i = 0; i < MIN(count, most); i++)
            error_append(message, "\n  %s", matcher->problems[kind].items[i]);
        if (count > most)
            error_append(message, "\n  and %zu more like that", count - most);
    }
}

Description pattern_of(const char *name) {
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

// The tensors whose names have the same first part.
typedef struct {
    long long loaded, all;
    TextIndex patterns; // of the names that were not loaded
} Layer;

typedef struct {
    TextIndex by_name;
    Layer *items;
    int64_t capacity;
} Layers;

// Without memory, the summary is less complete.
static void count_in_layer(Layers *layers, const char *name, bool is_loaded) {
    Error ignored;
    Span first_part = {name, (int64_t)strcspn(name, ".")};
    int64_t count = text_index_count(&layers->by_name);
    if (!text_index_find(&layers->by_name, first_part) &&
        !(RESERVE(layers->items, layers->capacity, count + 1, &ignored) &&
          text_index_put(&layers->by_name, first_part, count, &ignored)))
        return;
    Layer *layer = &layers->items[text_index_get(&layers->by_name, first_part)];
    layer->loaded += is_loaded;
    layer->all++;
    if (!is_loaded && *span_end(first_part))
        text_index_put(&layer->patterns, span_of(pattern_of(span_end(first_part) + 1).text), 0, &ignored);
}

static void append_patterns(const TextIndex *patterns, Error *summary) {
    const TextItem *item = NULL;
    for (int shown = 0; shown <= NAMES_IN_LAYER && (item = text_index_next(patterns, item)); shown++)
        error_append(summary, "%s%s", shown ? ", " : "", shown < NAMES_IN_LAYER ? item->key.text : "...");
}

static void append_layer(const char *name, const Layer *layer, bool is_in_program, Error *summary) {
    long long loaded = layer->loaded, all = layer->all;
    if (!is_in_program)
        error_append(summary, "\n  %s: %lld skipped, not in the program", name, all);
    else if (loaded == 0 || loaded == all)
        error_append(summary, "\n  %s: %s %lld loaded", name, loaded ? "all" : "none of", all);
    else {
        error_append(summary, "\n  %s: %lld of %lld loaded, but not ", name, loaded, all);
        append_patterns(&layer->patterns, summary);
    }
}

// Frees them too. Of many layers, those that were loaded whole are left out first.
static void append_layers(Layers *layers, bool are_in_program, Error *summary) {
    int64_t shown = 0, count = text_index_count(&layers->by_name);
    for (const TextItem *item = NULL; (item = text_index_next(&layers->by_name, item));) {
        Layer *layer = &layers->items[item->number];
        if (shown < LAYERS && (count <= LAYERS || layer->loaded < layer->all)) {
            append_layer(item->key.text, layer, are_in_program, summary);
            shown++;
        }
        text_index_free(&layer->patterns);
    }
    if (shown < count)
        error_append(summary, "\n  and %jd more layers%s", count - shown, shown < LAYERS ? ", all loaded" : "");
    text_index_free(&layers->by_name);
    free(layers->items);
}

static void append_summary(const Matcher *matcher, Error *summary) {
    const DlcProgram *program = matcher->program;
    Layers layers = {0}, unknown_layers = {0};
    long long loaded = 0, all = 0;
    for (int64_t i = 0; i < program->state_count; i++) {
        if (!is_model_state(&program->states[i]))
            continue;
        count_in_layer(&layers, program->states[i].tensor.name, matcher->matches[i].file != NULL);
        loaded += matcher->matches[i].file != NULL;
        all++;
    }
    for (int64_t i = 0; i < matcher->unknown_count; i++)
        count_in_layer(&unknown_layers, matcher->unknown[i].name, false);
    error_append(summary, "--partial loaded %lld of the program's %lld tensors%s", loaded, all,
                 loaded < all ? ", and the rest keep their initial values:" : ":");
    append_layers(&layers, true, summary);
    append_layers(&unknown_layers, false, summary);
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

static void append_names(const TextIndex *names, Error *message) {
    int64_t shown = 0, count = text_index_count(names);
    for (const TextItem *item = NULL; shown < LAYERS && (item = text_index_next(names, item)); shown++)
        error_append(message, "%s%s", shown ? ", " : "", item->key.text);
    if (shown < count)
        error_append(message, " and %jd more", count - shown);
}

static void report_new_and_unused(const Matcher *matcher) {
    Error unused = {.message = "not used from the folder: "}, added = {.message = "new, and so at first values: "};
    append_names(&matcher->unused_heads, &unused);
    append_names(&matcher->new_layers, &added);
    if (text_index_count(&matcher->unused_heads))
        note(matcher->messages, "%s", unused.message);
    if (text_index_count(&matcher->new_layers))
        note(matcher->messages, "%s", added.message);
    if (matcher->has_new_adapters && !matcher->request->for_training)
        note(matcher->messages, "these weights have no adapters, so the program's own add nothing");
}

// Gives whether the mismatch has a cause that only another file or program can cure.
static bool explain_cause(const Matcher *matcher, Error *error) {
    const WeightFile *files = matcher->files->items;
    for (const WeightFile *file = files; file < files + matcher->files->count; file++) {
        if (!holds_only_adapters(file))
            continue;
        if (!matcher->program->adapter_count)
            error_append(error,
                         "\n  %s holds adapters, and the program has none: compile it as it was for training, "
                         "such as with -D lora=8.",
                         file->path);
        else if (file == files && matcher->problems[PROBLEM_MISSING].count)
            error_format(error, "%s holds only what was trained. The weights that its run started from %s", file->path,
                         matcher->request->resuming ? "must be given again, with --weights"
                                                    : "must come before it, as in --weights FOLDER --weights FILE");
        else
            continue;
        return true;
    }
    if (matcher->lacks_new_layer)
        error_append(error, "\n  A head that the folder lacks is new, and means nothing until `fit` has trained it.");
    return false;
}

bool report_mismatches(const Matcher *matcher, Error *error) {
    size_t total = 0;
    for (Problem kind = 0; kind < PROBLEM_COUNT; kind++)
        total += matcher->problems[kind].count;
    if (total == 0) {
        if (!matcher->request->keeps_meanings)
            report_new_and_unused(matcher);
        return true;
    }
    if (matcher->request->partial)
        return report_partial(matcher, error);
    error_format(error, "the weights do not match the program");
    append_problems(matcher, LINES_IN_ERROR, error);
    if (explain_cause(matcher, error) || matcher->request->for_embedding)
        return false;
    if (!matcher->request->resuming)
        advise_prefix(matcher, error);
    error_append(error, matcher->request->resuming
                            ? "\n  To start a new run from these weights, use --weights FILE --partial."
                            : "\n  --partial loads what matches.");
    return false;
}
