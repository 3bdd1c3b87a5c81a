// Pieces of text that need not end with a NUL.
#pragma once

#include "common/base/tensor.h"

#include <stdbool.h>
#include <string.h>

typedef struct {
    const char *text;
    int64_t length;
} Span;

static inline Span span_of(const char *text) {
    return (Span){text, (int64_t)strlen(text)};
}

static inline Span span_between(const char *start, const char *end) {
    return (Span){start, end - start};
}

static inline const char *span_end(Span span) {
    return span.text + span.length;
}

static inline bool span_equal(Span a, Span b) {
    return a.length == b.length && (a.length == 0 || memcmp(a.text, b.text, a.length) == 0);
}

static inline Span span_from(Span text, int64_t start) {
    return (Span){text.text + start, text.length - start};
}

static inline Span span_part(Span text, int64_t start, int64_t end) {
    return (Span){text.text + start, end - start};
}

static inline bool span_starts_with(Span text, Span start) {
    return text.length >= start.length && span_equal(span_part(text, 0, start.length), start);
}

static inline bool span_is(Span span, const char *text) {
    return span_equal(span, span_of(text));
}

static inline bool span_ends_with(Span text, Span end) {
    return text.length >= end.length && span_equal(span_from(text, text.length - end.length), end);
}

// By their bytes, as strcmp does.
static inline int span_compare(Span a, Span b) {
    int order = memcmp(a.text, b.text, a.length < b.length ? a.length : b.length);
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

// Unlike those of <ctype.h>, these do not depend on the locale.
static inline bool ascii_is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool ascii_is_letter(char c) {
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static inline bool ascii_is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

// Without the blanks at either end: white space, NULs, no-break and zero-width spaces, and byte-order marks.
Span span_trim(Span span);

// Whether the text is one of the words, in any case. They are in lower case, and NULL ends them.
bool span_is_one_of(Span span, const char *const *words);

// Takes the text before the first `separator` off `rest`. Gives false when nothing is left, not even an empty item.
bool span_next_item(Span *rest, char separator, Span *item);

// How many bytes from its start on are valid UTF-8.
int64_t span_utf8_length(Span span);

// In quotes, shortened, and with control characters and broken UTF-8 escaped: safe to show in a message.
Description describe_span(Span span);
