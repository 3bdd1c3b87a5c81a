#include "import/shared/spelling.h"

#include "common/bytes/span.h"
#include "common/macros.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static bool is_reserved(const char *text) {
    static const char *const words[] = {"and",    "assert", "break", "continue", "else", "false",  "for",  "if",
                                        "import", "in",     "none",  "not",      "or",   "return", "true", "while"};
    for (int i = 0; i < COUNT_OF(words); i++)
        if (strcmp(text, words[i]) == 0)
            return true;
    return false;
}

static bool belongs_in_name(char c) {
    return ascii_is_letter(c) || ascii_is_digit(c) || c == '_';
}

bool spells_a_name(const char *text) {
    for (const char *at = text; *at; at++)
        if (!belongs_in_name(*at))
            return false;
    return *text && !ascii_is_digit(*text) && !is_reserved(text);
}

const char *spell_name(Arena *arena, const char *text) {
    char *name =
        arena_format(arena, "%s%s%s", !*text || ascii_is_digit(*text) ? "_" : "", text, is_reserved(text) ? "_" : "");
    for (char *at = name; *at; at++)
        if (!belongs_in_name(*at))
            *at = '_';
    return name;
}

const char *spell_comment(Arena *arena, const char *text) {
    char *comment = arena_format(arena, "%s", text), *end = comment + strlen(comment);
    for (char *at = comment; (at += span_utf8_length(span_between(at, end))) < end;)
        *at = '?';
    for (char *at = comment; at < end; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7F')
            *at = '?';
    return comment;
}

const char *spell_string(Arena *arena, const char *text) {
    bool fits = !strchr(text, '"') && strcmp(spell_comment(arena, text), text) == 0;
    return fits ? arena_format(arena, "\"%s\"", text) : NULL;
}

static const char *spell_real(Arena *arena, double value, bool is_f32) {
    if (isnan(value))
        return "(inf - inf)";
    if (isinf(value))
        return value > 0 ? "inf" : "-inf";
    if (value == trunc(value) && fabs(value) < 1e9)
        return arena_format(arena, "%.1f", value);
    char text[32];
    for (int digits = 1; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        double read = strtod(text, NULL);
        if ((is_f32 ? (float)read : read) == value)
            break;
    }
    return arena_format(arena, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

const char *spell_double(Arena *arena, double value) {
    return spell_real(arena, value, false);
}

const char *spell_float(Arena *arena, float value) {
    return spell_real(arena, value, true);
}

double shortest_double(Arena *arena, float value) {
    return isfinite(value) ? strtod(spell_float(arena, value), NULL) : value;
}
