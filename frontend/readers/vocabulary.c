// The files beside a vocabulary never change the tokens unasked, since weights may have been trained without them.
#include "frontend/readers/vocabulary.h"

#include "common/bytes/encoding.h"
#include "common/macros.h"

#include <jansson.h>
#include <stdlib.h>
#include <utf8proc.h>

static const char CONFIG_FILE[] = "tokenizer_config.json", ADDED_FILE[] = "added_tokens.json";

// Markers such as [CLS] and <S> have capitals in every vocabulary.
static void count_line(Vocabulary *vocabulary, Span line) {
    bool has_capital = false, has_lower_case = false;
    bool is_marker = line.length > 0 && (*line.text == '[' || *line.text == '<');
    for (int64_t at = 0; !is_marker && at < line.length;) {
        int32_t code = 0;
        at += utf8proc_iterate((const uint8_t *)line.text + at, line.length - at, &code);
        has_capital |= utf8proc_tolower(code) != code;
        has_lower_case |= utf8proc_toupper(code) != code;
    }
    vocabulary->capital_lines += has_capital;
    vocabulary->lower_case_lines += has_lower_case && !has_capital;
}

// For json_decref. NULL if there is no such file, or after a warning.
static json_t *load_beside(Sources *sources, const Vocabulary *vocabulary, const char *name, Location at) {
    TextFile file;
    const char *problem = sources_read_beside(sources, vocabulary->file->path, name, &file);
    if (problem)
        report(SEVERITY_WARNING, at, "%s is passed over: %s", file.path, problem);
    if (!file.text)
        return NULL;
    json_error_t fault;
    json_t *json = json_loads(file.text, JSON_DECODE_INT_AS_REAL, &fault);
    if (!json)
        report(SEVERITY_WARNING, at, "%s is passed over: line %d: %s", file.path, fault.line, fault.text);
    return json;
}

static Configured read_choice(const json_t *config, const char *name) {
    const json_t *choice = json_object_get(config, name);
    if (!json_is_boolean(choice))
        return CONFIG_SILENT;
    return json_is_true(choice) ? CONFIG_TRUE : CONFIG_FALSE;
}

typedef struct {
    Vocabulary *vocabulary;
    Arena *arena;
    json_t *by_id; // as in a configuration
    Map seen;
} Additions;

static void add_token(Additions *additions, const char *file, const char *token, double id, bool is_normalized) {
    static const char *const built_in[] = {"[pad]", "[unk]", "[cls]", "[sep]", "[mask]", NULL};
    Vocabulary *vocabulary = additions->vocabulary;
    Arena *arena = additions->arena;
    if (!token || !*token || span_is_one_of(span_of(token), built_in) || id < 0 || id > INT32_MAX ||
        map_get_text(&additions->seen, token))
        return;
    *map_slot_text(arena, &additions->seen, token) = additions;
    json_object_set_new(additions->by_id, arena_format(arena, "%jd", (int64_t)id),
                        json_pack("{ss sb}", "content", token, "normalized", is_normalized));
    vocabulary->added_end = MAX(vocabulary->added_end, (int64_t)id + 1);
    if (vocabulary->added_count++ == 0) {
        vocabulary->added_file = file;
        vocabulary->first_added = arena_format(arena, "%s", describe_span(span_of(token)).text);
    }
}

// The configuration comes first, since it alone says which tokens are found only as they are spelled.
static void read_beside(Sources *sources, Vocabulary *vocabulary, Location at) {
    json_t *config = load_beside(sources, vocabulary, CONFIG_FILE, at);
    json_t *added = load_beside(sources, vocabulary, ADDED_FILE, at);
    vocabulary->lowercase = read_choice(config, "do_lower_case");
    vocabulary->strip_accents = read_choice(config, "strip_accents");
    Additions additions = {vocabulary, sources->names.arena, .by_id = json_object()};
    const char *key = NULL;
    json_t *value = NULL, *by_id = json_object_get(config, "added_tokens_decoder");
    json_object_foreach(by_id, key, value) {
        add_token(&additions, CONFIG_FILE, json_string_value(json_object_get(value, "content")),
                  (double)strtoll(key, NULL, 10), read_choice(value, "normalized") != CONFIG_FALSE);
    }
    json_object_foreach(added, key, value) {
        add_token(&additions, ADDED_FILE, key, json_is_number(value) ? json_number_value(value) : -1, true);
    }
    char *listed = json_dumps(additions.by_id, JSON_COMPACT);
    if (vocabulary->added_count > 0)
        vocabulary->added_tokens = arena_format(additions.arena, "{\"added_tokens_decoder\": %s}", listed);
    free(listed);
    json_decref(additions.by_id);
    json_decref(config);
    json_decref(added);
}

Vocabulary *vocabulary_load(Sources *sources, const char *path, Location at) {
    Arena *arena = sources->names.arena;
    const TextFile *file = sources_load_text(sources, path, at);
    if (!file)
        return NULL;
    Vocabulary *vocabulary = map_get_text(&sources->vocabularies, file->path);
    if (vocabulary)
        return vocabulary;
    vocabulary = NEW(arena, Vocabulary);
    vocabulary->file = file;
    *map_slot_text(arena, &sources->vocabularies, file->path) = vocabulary;
    for (Span rest = span_of(file->text), line; span_next_item(&rest, '\n', &line);)
        count_line(vocabulary, line);
    read_beside(sources, vocabulary, at);
    return vocabulary;
}

static bool contradicts(Configured configured, bool chosen) {
    return configured == (chosen ? CONFIG_FALSE : CONFIG_TRUE);
}

void vocabulary_check_case(Vocabulary *vocabulary, bool lowercase, bool strip_accents, Location at) {
    const char *path = vocabulary->file->path;
    bool is_in_doubt = vocabulary->lowercase == CONFIG_SILENT;
    bool is_cased = 100 * vocabulary->capital_lines > vocabulary->lower_case_lines; // a few may be strays
    if (vocabulary->warned_of_case)
        return;
    if (lowercase && (vocabulary->lowercase == CONFIG_FALSE || (is_in_doubt && is_cased)))
        report(SEVERITY_WARNING, at,
               "the text is lower-cased, but %s is a cased vocabulary%s, and its %jd entries with capitals can never "
               "be reached; give wordpiece `do_lower_case = false`",
               path, is_in_doubt ? "" : ", as tokenizer_config.json says", vocabulary->capital_lines);
    else if (!lowercase && is_in_doubt && vocabulary->capital_lines == 0 && vocabulary->lower_case_lines > 0)
        report(SEVERITY_WARNING, at,
               "the text keeps its case, but %s has no capitals, so each word with one becomes [UNK]; give wordpiece "
               "`do_lower_case = true`",
               path);
    else if (contradicts(vocabulary->lowercase, lowercase))
        report(SEVERITY_WARNING, at, "the %s beside %s has `do_lower_case = true`; give wordpiece the same",
               CONFIG_FILE, path);
    else if (contradicts(vocabulary->strip_accents, strip_accents))
        report(SEVERITY_WARNING, at, "the %s beside %s has `strip_accents = %s`; give wordpiece the same", CONFIG_FILE,
               path, strip_accents ? "false" : "true");
    else
        return;
    vocabulary->warned_of_case = true;
}

void vocabulary_warn_of_added(Vocabulary *vocabulary, Location at) {
    if (vocabulary->added_count == 0 || vocabulary->warned_of_added)
        return;
    vocabulary->warned_of_added = true;
    report(SEVERITY_WARNING, at,
           "the %s beside %s adds %jd token%s, such as %s, which would be split like any other text; give wordpiece "
           "`added_tokens = true` to use them, or `false` to do without",
           vocabulary->added_file, vocabulary->file->path, vocabulary->added_count,
           vocabulary->added_count == 1 ? "" : "s", vocabulary->first_added);
}
