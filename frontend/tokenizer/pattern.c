// Tokenizers' patterns are written for Oniguruma. PCRE2 reads nearly all of that syntax alike: this rewrites the rest,
// or refuses it.
#include "common/base/file.h"
#include "common/macros.h"
#include "frontend/tokenizer/reading.h"
#include "support/text.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

// What Oniguruma knows and PCRE2 may not.
static const struct {
    int32_t first, last;
    char category[3];
} new_characters[] = {
#include "frontend/tokenizer/categories.def"
};

static const char SPACES[] = "\\t-\\r \\x{85}\\p{Z}";

typedef struct {
    Reading *reading;
    Span pattern;
    const char *at;
    Text result;
    int brackets; // that are open
} Translation;

static _Noreturn void refuse(const Translation *translation, int length) {
    Span rest = span_between(translation->at, span_end(translation->pattern));
    reading_fail(translation->reading, "%s is not supported in the pattern %s",
                 describe_span((Span){rest.text, MIN(rest.length, length)}).text,
                 describe_span(translation->pattern).text);
}

static void copy(Translation *translation, int64_t length) {
    text_append(&translation->result, translation->at, length);
    translation->at += length;
}

// Adjoining ranges are joined, since PCRE2 tries them one by one.
static const char *property_members(Arena *arena, Span name) {
    Text members = {.arena = arena};
    text_printf(&members, "\\p{%.*s}", (int)name.length, name.text);
    for (int i = 0, first = -1; i < COUNT_OF(new_characters) && name.length <= 2; i++) {
        if (memcmp(new_characters[i].category, name.text, name.length) != 0)
            continue;
        first = first < 0 ? new_characters[i].first : first;
        if (i + 1 < COUNT_OF(new_characters) && new_characters[i + 1].first == new_characters[i].last + 1 &&
            memcmp(new_characters[i + 1].category, name.text, name.length) == 0)
            continue;
        text_printf(&members, "\\x{%X}-\\x{%X}", first, new_characters[i].last);
        first = -1;
    }
    return text_string(&members);
}

// Outside brackets, Oniguruma also counts Latin-1's raised digits and fractions.
static const char *word_members(const Translation *translation) {
    Arena *scratch = translation->reading->scratch;
    return arena_format(scratch, "\\p{Alphabetic}\\p{Pc}%s%s%s%s", property_members(scratch, span_of("L")),
                        property_members(scratch, span_of("M")), property_members(scratch, span_of("Nd")),
                        translation->brackets ? "" : "\\xB2\\xB3\\xB9\\xBC-\\xBE");
}

// `complement` is for inside brackets, where the members cannot be negated. It may be NULL.
static void add_class(Translation *translation, const char *members, bool is_negated, const char *complement) {
    if (translation->brackets && is_negated && !complement)
        refuse(translation, 2);
    if (translation->brackets)
        text_printf(&translation->result, "%s", is_negated ? complement : members);
    else
        text_printf(&translation->result, "[%s%s]", is_negated ? "^" : "", members);
}

static void translate_property(Translation *translation) {
    Arena *scratch = translation->reading->scratch;
    const char *at = translation->at, *end = at[2] == '{' ? strchr(at, '}') : NULL;
    if (!end || end == at + 3 || at[3] == '^')
        refuse(translation, 4);
    Span name = span_between(at + 3, end);
    // For PCRE2, a script's bare name also takes the characters that it shares with others.
    const char *script = arena_format(scratch, "\\p{sc:%.*s}", (int)name.length, name.text);
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)script, strlen(script), PCRE2_UTF, &(int){0}, &(PCRE2_SIZE){0}, NULL);
    bool is_script = code && name.length > 2;
    pcre2_code_free(code);
    add_class(translation, is_script ? script : property_members(scratch, name), at[1] == 'P',
              arena_format(scratch, "\\P{%s%.*s}", is_script ? "sc:" : "", (int)name.length, name.text));
    translation->at = end + 1;
}

static void translate_escape(Translation *translation) {
    Arena *scratch = translation->reading->scratch;
    const char *at = translation->at;
    char letter = at[1], lower = (char)(letter | 0x20);
    if (!letter)
        refuse(translation, 1);
    if (!ascii_is_letter(letter) || strchr("tnrfaeAzZ", letter) || (letter == 'x' && (at[2] == '{' || at[2] < '8'))) {
        copy(translation, 2);
    } else if (lower == 'p') {
        translate_property(translation);
    } else if (letter == 'u' && strspn(at + 2, "0123456789abcdefABCDEF") >= 4) {
        text_printf(&translation->result, "\\x{%.4s}", at + 2);
        translation->at += 6;
    } else {
        if (lower == 's')
            add_class(translation, SPACES, letter == 'S', "\\P{White_Space}");
        else if (lower == 'd')
            add_class(translation, property_members(scratch, span_of("Nd")), letter == 'D', "\\P{Nd}");
        else if (lower == 'w')
            add_class(translation, word_members(translation), letter == 'W', NULL);
        else if (letter == 'v')
            text_printf(&translation->result, "\\x{B}");
        else
            refuse(translation, 2);
        translation->at += 2;
    }
}

// Brackets within brackets only add their members.
static void translate_in_brackets(Translation *translation) {
    const char *at = translation->at;
    if ((at[0] == '&' && at[1] == '&') || (at[0] == '[' && (at[1] == '^' || at[1] == ':')))
        refuse(translation, 2);
    translation->brackets += (*at == '[') - (*at == ']');
    if (*at == '[' || (*at == ']' && translation->brackets > 0))
        translation->at++;
    else
        copy(translation, 1);
}

// After a count, Oniguruma repeats again for a + or for a ? that follows a single number.
static void translate_count(Translation *translation) {
    const char *at = translation->at, *end = at + 1 + strspn(at + 1, "0123456789,");
    bool is_count = *end == '}' && end > at + 1;
    if (is_count && (at[1] == ',' || end[1] == '+' || (end[1] == '?' && !memchr(at, ',', end - at))))
        refuse(translation, (int)(end - at) + 2);
    copy(translation, 1);
}

// Whether both libraries read alike what starts at this `(`.
static bool is_shared_group(const Translation *translation) {
    static const char *const starts[] = {"(?:", "(?=", "(?!", "(?<=", "(?<!", "(?>", "(?i:", "(?-i:"};
    const char *at = translation->at;
    for (int i = 0; i < COUNT_OF(starts); i++)
        if (has_prefix(at, starts[i]))
            return true;
    bool ignores_all_case = at == translation->pattern.text && strncmp(at, "(?i)", strlen("(?i)")) == 0;
    return ignores_all_case || (at[1] != '?' && at[1] != '*');
}

static void translate_next(Translation *translation) {
    const char *at = translation->at;
    if (*at == '\\') {
        translate_escape(translation);
    } else if (translation->brackets) {
        translate_in_brackets(translation);
    } else if (*at == '[') {
        translation->brackets = 1;
        int length = at[1] == '^' ? 2 : 1;
        copy(translation, length + (at[length] == ']'));
    } else if (*at == '{') {
        translate_count(translation);
    } else if (*at == '(' && !is_shared_group(translation)) {
        refuse(translation, 3);
    } else {
        copy(translation, 1);
    }
}

// The pattern is followed by a NUL.
DlcText translate_pattern(Reading *reading, Span pattern) {
    const int64_t most_bytes = 1 << 14;
    if (pattern.length > most_bytes)
        reading_fail(reading, "its pattern is longer than the limit of %jd bytes", most_bytes);
    Translation translation = {reading, pattern, pattern.text, .result.arena = reading->scratch};
    while (translation.at < span_end(pattern))
        translate_next(&translation);
    Span result = {text_string(&translation.result), (int64_t)translation.result.length};
    int fault = 0;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)result.text, result.length, DLC_PATTERN_OPTIONS, &fault, &(PCRE2_SIZE){0}, NULL);
    if (!code) {
        PCRE2_UCHAR cause[200];
        pcre2_get_error_message(fault, cause, sizeof cause);
        reading_fail(reading, "the pattern %s cannot be used: %s", describe_span(pattern).text, (const char *)cause);
    }
    pcre2_code_free(code);
    return keep_text(reading, result);
}
