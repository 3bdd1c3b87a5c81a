// Regular expressions, by PCRE2. Only the tables of a tokenizer that has one refer to them, so no other links them.
#pragma once

#include "common/base/error.h"
#include "common/bytes/span.h"

typedef struct Pattern Pattern;

// A part of a text. It starts at -1 if there is none.
typedef struct {
    int64_t start, end;
} Match;

typedef struct PatternCode {
    Pattern *(*open)(Span source, Error *error); // NULL on failure
    bool (*find)(Pattern *pattern, Span text, int64_t from, Match *match, Error *error);
    void (*close)(Pattern *pattern);
    const char *notices; // PCRE2's
} PatternCode;

extern const PatternCode dlc_pattern_code;
