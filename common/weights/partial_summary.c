// What --partial has loaded, layer by layer.
#include <stdlib.h>

#include "common/bytes/bytes.h"
#include "common/weights/matcher.h"
#include "common/weights/names.h"

// The most that are shown.
enum { LAYERS = 24, NAMES_IN_LAYER = 4 };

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

static void print_patterns(const TextIndex *patterns, FILE *out) {
    const TextItem *item = NULL;
    for (int shown = 0; shown <= NAMES_IN_LAYER && (item = text_index_next(patterns, item)); shown++)
        fprintf(out, "%s%s", shown ? ", " : "", shown < NAMES_IN_LAYER ? item->key.text : "...");
}

static void print_layer(const char *name, const Layer *layer, bool is_in_program, FILE *out) {
    long long loaded = layer->loaded, all = layer->all;
    if (!is_in_program)
        fprintf(out, "\n  %s: %lld skipped, not in the program", name, all);
    else if (loaded == 0 || loaded == all)
        fprintf(out, "\n  %s: %s %lld loaded", name, loaded ? "all" : "none of", all);
    else {
        fprintf(out, "\n  %s: %lld of %lld loaded, but not ", name, loaded, all);
        print_patterns(&layer->patterns, out);
    }
}

// Frees them too. Of many layers, those that were loaded whole are left out first.
static void print_layers(Layers *layers, bool are_in_program, FILE *out) {
    int64_t shown = 0, count = text_index_count(&layers->by_name);
    for (const TextItem *item = NULL; (item = text_index_next(&layers->by_name, item));) {
        Layer *layer = &layers->items[item->number];
        if (shown < LAYERS && (count <= LAYERS || layer->loaded < layer->all)) {
            print_layer(item->key.text, layer, are_in_program, out);
            shown++;
        }
        text_index_free(&layer->patterns);
    }
    if (shown < count)
        fprintf(out, "\n  and %jd more layers%s", count - shown, shown < LAYERS ? ", all loaded" : "");
    text_index_free(&layers->by_name);
    free(layers->items);
}

void print_partial_summary(const Matcher *matcher, FILE *out) {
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
    fprintf(out, "--partial loaded %lld of the program's %lld tensors%s", loaded, all,
            loaded < all ? ", and the rest keep their initial values:" : ":");
    print_layers(&layers, true, out);
    print_layers(&unknown_layers, false, out);
    fputc('\n', out);
}
