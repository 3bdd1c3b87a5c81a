#include <stdlib.h>

#include "common/macros.h"
#include "common/weights/matcher.h"
#include "common/weights/names.h"

enum {
    MAX_GUESSES = 16,   // names to guess a prefix from
    MOST_BY_CHANCE = 4, // a linear layer and a norm may fit another such pair
};

typedef struct {
    const WeightSource *source;
    char from[256], to[256];
    int64_t cured; // unknown tensors that it would pair with missing weights
} Guess;

// The length of the longest ending, in whole dotted parts, that two names share.
static size_t shared_ending(const char *a, const char *b) {
    size_t a_length = strlen(a), b_length = strlen(b), shared = 0;
    for (size_t n = 1; n <= MIN(a_length, b_length) && a[a_length - n] == b[b_length - n]; n++)
        if ((n == a_length || a[a_length - n - 1] == '.') && (n == b_length || b[b_length - n - 1] == '.'))
            shared = n;
    return shared;
}

static bool would_fill(const Matcher *matcher, int64_t state, const StoredTensor *tensor) {
    const DlcState *wanted = &matcher->program->states[state];
    return is_model_state(wanted) && !matcher->matches[state].was_offered && suits(wanted, tensor);
}

// Pairs an unknown tensor with the missing weight of its shape whose name ends most like its own.
static Guess guess_from(const Matcher *matcher, const UnknownTensor *unknown) {
    const DlcProgram *program = matcher->program;
    const StoredTensor *tensor = unknown->tensor;
    Error ignored;
    char *stored = respelled_name(tensor->name, &ignored);
    Guess guess = {0};
    size_t longest = 0;
    for (int64_t i = 0; stored && i < program->state_count; i++) {
        const char *name = program->states[i].tensor.name;
        size_t shared = shared_ending(stored, name);
        if (shared > longest && would_fill(matcher, i, tensor)) {
            longest = shared;
            guess.source = unknown->file->source;
            snprintf(guess.from, sizeof guess.from, "%.*s", (int)(strlen(stored) - shared), stored);
            snprintf(guess.to, sizeof guess.to, "%.*s", (int)(strlen(name) - shared), name);
        }
    }
    free(stored);
    return guess;
}

static int64_t count_cured(const Matcher *matcher, const Guess *guess) {
    int64_t cured = 0;
    for (int64_t i = 0; i < matcher->unknown_count; i++) {
        const UnknownTensor *unknown = &matcher->unknown[i];
        const StoredTensor *tensor = unknown->tensor;
        if (unknown->file->source != guess->source || !has_prefix(tensor->name, guess->from))
            continue;
        char renamed[1024];
        snprintf(renamed, sizeof renamed, "%s%s", guess->to, tensor->name + strlen(guess->from));
        const int64_t *number = find_state(matcher, renamed);
        cured += number && *number != PASSED_OVER && would_fill(matcher, *number, tensor);
    }
    return cured;
}

static bool renames_a_match(const Matcher *matcher, const Guess *guess) {
    for (int64_t i = 0; i < matcher->program->state_count; i++) {
        const Match *match = &matcher->matches[i];
        if (match->tensor && match->file->source == guess->source && has_prefix(match->tensor->name, guess->from))
            return true;
    }
    return false;
}

// Adding or dropping a wrapper's name is usual. One name for another may pair layers that only share their shapes.
static bool makes_sense(const Matcher *matcher, const Guess *guess) {
    bool is_wrapper = !*guess->from || !*guess->to;
    bool cures_all = guess->cured == matcher->unknown_count;
    return (is_wrapper || cures_all || guess->cured > MOST_BY_CHANCE) && !renames_a_match(matcher, guess);
}

void print_prefix_advice(const Matcher *matcher, FILE *out) {
    int64_t count = matcher->unknown_count;
    Guess best = {0};
    for (int64_t i = 0; i < count; i += CEIL_DIV(count, MAX_GUESSES)) {
        Guess guess = guess_from(matcher, &matcher->unknown[i]);
        guess.cured = guess.source ? count_cured(matcher, &guess) : 0;
        if (guess.cured > best.cured && makes_sense(matcher, &guess))
            best = guess;
    }
    if (best.cured)
        fprintf(out, "\n  --map-prefix %s=%s%s would match %lld of those names.", best.from, best.to,
                best.source->map_count ? ", before the others," : "", (long long)best.cured);
}
