// Words what did not pair: as an error, or for --partial as notes.
#include <stdlib.h>

#include "common/macros.h"
#include "common/weights/base.h"
#include "common/weights/matcher.h"

// The most that are shown.
enum { LINES_IN_ERROR = 20, LINES_BEFORE_SUMMARY = 4, NAMES_IN_LIST = 24 };

static void print_problems(const Matcher *matcher, int64_t most, FILE *out) {
    for (const Lines *lines = matcher->problems; lines < matcher->problems + PROBLEM_COUNT; lines++) {
        for (int64_t i = 0; i < MIN(lines->count, most); i++)
            fprintf(out, "\n  %s", lines->items[i]);
        if (lines->count > most)
            fprintf(out, "\n  and %jd more like that", lines->count - most);
    }
}

// ---- Notes ----

static void print_names(const char *heading, const TextIndex *names, FILE *out) {
    int64_t shown = 0, count = text_index_count(names);
    if (count == 0)
        return;
    fprintf(out, "%s: ", heading);
    for (const TextItem *item = NULL; shown < NAMES_IN_LIST && (item = text_index_next(names, item)); shown++)
        fprintf(out, "%s%s", shown ? ", " : "", item->key.text);
    if (shown < count)
        fprintf(out, " and %jd more", count - shown);
    fputc('\n', out);
}

static void print_new_and_unused(const Matcher *matcher, FILE *out) {
    print_names("not used from the folder", &matcher->unused_heads, out);
    print_names("new, and so at first values", &matcher->new_layers, out);
    if (matcher->has_new_adapters && !matcher->request->for_training)
        note(out, "these weights have no adapters, so the program's own add nothing");
}

static void print_skipped(const Matcher *matcher, FILE *out) {
    const WeightsRequest *request = matcher->request;
    for (int i = 0; i < request->count && matcher->program->state_count; i++)
        if (!matcher->gave_something[i])
            note(out, "warning: --partial: nothing in %s matches the program", request->sources[i].path);
    fputs("--partial skips:", out);
    print_problems(matcher, LINES_BEFORE_SUMMARY, out);
    print_prefix_advice(matcher, out);
    fputc('\n', out);
    print_partial_summary(matcher, out);
}

// ---- Errors ----

static void print_that_nothing_matches(const Matcher *matcher, FILE *out) {
    const WeightsRequest *request = matcher->request;
    fputs("--partial: nothing in", out);
    for (int i = 0; i < request->count; i++)
        fprintf(out, "%s %s", i ? " or" : "", request->sources[i].path);
    fputs(" matches the program", out);
    print_problems(matcher, LINES_BEFORE_SUMMARY, out);
    print_prefix_advice(matcher, out);
}

// The first such file, or NULL.
static const WeightFile *find_file_of_adapters(const WeightFiles *files) {
    for (const WeightFile *file = files->items; file < files->items + files->count; file++)
        if (holds_only_adapters(file))
            return file;
    return NULL;
}

static void print_cures(const Matcher *matcher, FILE *out) {
    if (matcher->lacks_new_layer)
        fputs("\n  A head that the folder lacks is new, and means nothing until `fit` has trained it.", out);
    if (matcher->request->for_embedding)
        return;
    if (matcher->request->resuming) {
        fputs("\n  To start a new run from these weights, use --weights FILE --partial.", out);
        return;
    }
    print_prefix_advice(matcher, out);
    fputs("\n  --partial loads what matches.", out);
}

static void print_mismatch(const Matcher *matcher, FILE *out) {
    const WeightFile *adapters = find_file_of_adapters(matcher->files);
    bool program_has_adapters = matcher->program->adapter_count > 0;
    bool lacks_base = adapters && adapters == matcher->files->items && matcher->problems[PROBLEM_MISSING].count;
    if (program_has_adapters && lacks_base) {
        fprintf(out, "%s holds only what was trained. The weights that its run started from %s", adapters->path,
                matcher->request->resuming ? "must be given again, with --weights"
                                           : "must come before it, as in --weights FOLDER --weights FILE");
        return;
    }
    fputs("the weights do not match the program", out);
    print_problems(matcher, LINES_IN_ERROR, out);
    if (adapters && !program_has_adapters)
        fprintf(out,
                "\n  %s holds adapters, and the program has none: compile it as it was for training, such as with "
                "-D lora=8.",
                adapters->path);
    else
        print_cures(matcher, out);
}

// Gives false, with what `print` writes as the message.
static bool fail_with(void (*print)(const Matcher *, FILE *), const Matcher *matcher, Error *error) {
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (stream)
        print(matcher, stream);
    if (stream && fclose(stream) == 0 && text)
        error_format(error, "%s", text);
    else
        error_out_of_memory(error);
    free(text);
    return false;
}

// ---- Which it is ----

static bool has_problems(const Matcher *matcher) {
    for (Problem kind = 0; kind < PROBLEM_COUNT; kind++)
        if (matcher->problems[kind].count)
            return true;
    return false;
}

static bool has_any_match(const Matcher *matcher) {
    for (int i = 0; i < matcher->request->count; i++)
        if (matcher->gave_something[i])
            return true;
    return false;
}

bool report_mismatches(const Matcher *matcher, Error *error) {
    if (!has_problems(matcher)) {
        if (matcher->messages && !matcher->request->keeps_meanings)
            print_new_and_unused(matcher, matcher->messages);
        return true;
    }
    if (!matcher->request->partial)
        return fail_with(print_mismatch, matcher, error);
    if (matcher->program->state_count && !has_any_match(matcher))
        return fail_with(print_that_nothing_matches, matcher, error);
    if (matcher->messages)
        print_skipped(matcher, matcher->messages);
    return true;
}
