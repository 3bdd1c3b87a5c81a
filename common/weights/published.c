#include "common/weights/published.h"

#include <stdlib.h>

#include "common/base/file.h"
#include "common/weights/names.h"

enum { MAX_GUESSES = 16, MOST_TENSORS_IN_HEAD = 12 };

// The names that transformers gives to a model within one that adds a head, and to the parts of both.
static const char *const wrappers[] = {"model", "transformer", "bert", "roberta", "distilbert", NULL};
static const char *const backbone_parts[] = {"embeddings", "encoder", "decoder", "shared", "embed_tokens", "layers",
                                             "norm",       "wte",     "wpe",     "h",      "ln_f",         NULL};
static const char *const token_heads[] = {"lm_head",         "cls", "vocab_transform", "vocab_layer_norm",
                                          "vocab_projector", NULL};
static const char *const class_heads[] = {"classifier", "score", NULL};
static const char *const other_heads[] = {"pre_classifier",      "qa_outputs", "multiple_choice_head",
                                          "classification_head", "decoder",    NULL};

static Span first_part(const char *name) {
    return (Span){name, (int64_t)strcspn(name, ".")};
}

// Without its last part, or empty.
static Span parent_of(Span name) {
    const char *dot = memrchr(name.text, '.', name.length);
    return span_between(name.text, dot ? dot : name.text);
}

static bool is_within(const char *name, Span layer) {
    return strncmp(name, layer.text, layer.length) == 0 && (name[layer.length] == '.' || !name[layer.length]);
}

// ---- Wrappers ----

static bool names_a_state(const Matcher *matcher, const Wrapper *wrapper, const char *name) {
    char renamed[1024];
    return has_prefix(name, wrapper->from) &&
           snprintf(renamed, sizeof renamed, "%s%s", wrapper->to, name + strlen(wrapper->from)) < (int)sizeof renamed &&
           find_state(matcher, renamed);
}

static int64_t count_named(const Matcher *matcher, const WeightSource *source, const Wrapper *wrapper) {
    int64_t count = 0;
    for (const WeightFile *file = matcher->files->items; file < matcher->files->items + matcher->files->count; file++)
        for (int64_t i = 0; file->source == source && i < file->contents.count; i++)
            count += names_a_state(matcher, wrapper, file->contents.tensors[i].name);
    return count;
}

typedef struct {
    const WeightSource *source;
    Wrapper best;
    int64_t best_count;
    int guesses;
} Search;

// Tries each prefix that makes a state's name of the tensor's, once that has lost its first `dropped` bytes.
static void guess_wrappers(const Matcher *matcher, Search *search, const char *name, size_t dropped) {
    const char *rest = name + dropped;
    for (int64_t i = 0; i < matcher->program->state_count && search->guesses < MAX_GUESSES; i++) {
        const DlcState *state = &matcher->program->states[i];
        if (!is_model_state(state) || !has_suffix(state->tensor.name, rest))
            continue;
        size_t added = strlen(state->tensor.name) - strlen(rest);
        if (added && state->tensor.name[added - 1] != '.')
            continue;
        Wrapper guess;
        snprintf(guess.from, sizeof guess.from, "%.*s", (int)dropped, name);
        snprintf(guess.to, sizeof guess.to, "%.*s", (int)added, state->tensor.name);
        int64_t count = count_named(matcher, search->source, &guess);
        search->guesses++;
        if (count > search->best_count) {
            search->best = guess;
            search->best_count = count;
        }
    }
}

static bool search_file(const Matcher *matcher, Search *search, const Safetensors *file, Error *error) {
    for (int64_t i = 0; i < file->count && search->guesses < MAX_GUESSES; i++) {
        if (names_a_state(matcher, &search->best, file->tensors[i].name))
            continue;
        char *name = respelled_name(file->tensors[i].name, error);
        if (!name)
            return false;
        Span first = first_part(name);
        if (span_is_one_of(first, wrappers) && name[first.length])
            guess_wrappers(matcher, search, name, first.length + 1);
        guess_wrappers(matcher, search, name, 0);
        free(name);
    }
    return true;
}

bool find_wrappers(Matcher *matcher, Error *error) {
    const WeightFiles *files = matcher->files;
    for (int number = 0; number < matcher->request->count; number++) {
        Search search = {&matcher->request->sources[number], .best = {"", ""}};
        search.best_count = count_named(matcher, search.source, &search.best);
        for (const WeightFile *file = files->items; file < files->items + files->count; file++)
            if (file->source == search.source && file->is_published && !file->source->map_count &&
                !search_file(matcher, &search, &file->contents, error))
                return false;
        matcher->wrappers[number] = search.best;
    }
    return true;
}

// ---- What only one side has ----

bool is_stale_buffer(const StoredTensor *tensor) {
    const char *name = tensor->name;
    return (has_suffix(name, ".attn.bias") && tensor->rank == 4) || has_suffix(name, ".attn.masked_bias") ||
           has_suffix(name, "rotary_emb.inv_freq") || has_suffix(name, "embeddings.token_type_ids") ||
           has_suffix(name, "block.0.layer.1.EncDecAttention.relative_attention_bias.weight");
}

bool scores_other_classes(const DlcState *state, const StoredTensor *tensor) {
    const DlcTensor *declared = &state->tensor;
    return span_is_one_of(first_part(tensor->name), class_heads) && tensor->rank == declared->rank &&
           tensor->dims[0] != declared->dims[0] &&
           (tensor->rank == 1 || (tensor->rank == 2 && tensor->dims[1] == declared->dims[1]));
}

// BERT's pooler lies within the model, but only classifiers use it, and only some folders have it.
static Span pooler_of(const char *name) {
    const char *found = has_prefix(name, "pooler.") ? name : strstr(name, ".pooler.");
    return span_between(name, found ? strchr(found + 1, '.') : name);
}

Span unused_head_of(const Matcher *matcher, const UnknownTensor *unknown) {
    const char *name = unknown->tensor->name;
    Span head = pooler_of(name), first = first_part(name), none = {name, 0};
    if (span_is_one_of(first, token_heads) || span_is_one_of(first, class_heads) || span_is_one_of(first, other_heads))
        head = first;
    if (has_prefix(name, "cls.seq_relationship.")) // BERT's second task, beside the head that scores tokens
        head = parent_of(span_of(name));
    for (int64_t i = 0; head.length && i < matcher->program->state_count; i++) {
        const Match *match = &matcher->matches[i];
        if (match->tensor && match->file->source == unknown->file->source && is_within(match->tensor->name, head))
            return none;
    }
    return unknown->file->is_published ? head : none;
}

// Whether it is small, and no file has any of it.
static bool is_absent(const Matcher *matcher, Span layer) {
    int64_t count = 0;
    for (int64_t i = 0; i < matcher->program->state_count; i++) {
        const DlcState *state = &matcher->program->states[i];
        if (!is_model_state(state) || !is_within(state->tensor.name, layer))
            continue;
        if (matcher->matches[i].was_offered || ++count > MOST_TENSORS_IN_HEAD)
            return false;
    }
    return true;
}

static bool has_loaded_weight(const Matcher *matcher, Span layer) {
    char name[1024];
    snprintf(name, sizeof name, "%.*s.weight", (int)layer.length, layer.text);
    const int64_t *number = find_state(matcher, name);
    return number && *number != PASSED_OVER && matcher->matches[*number].file;
}

Span new_layer_of(const Matcher *matcher, int64_t state) {
    const char *name = matcher->program->states[state].tensor.name;
    Span first = first_part(name), own = parent_of(span_of(name)), pooler = pooler_of(name);
    bool is_published_part =
        span_is_one_of(first, wrappers) || span_is_one_of(first, backbone_parts) || span_is_one_of(first, token_heads);
    if (!is_published_part && is_absent(matcher, first))
        return first;
    if (pooler.length && is_absent(matcher, pooler))
        return pooler;
    bool hangs_on_loaded = parent_of(own).length && has_loaded_weight(matcher, parent_of(own));
    return hangs_on_loaded && is_absent(matcher, own) ? own : (Span){name, 0};
}
