#include "common/bytes/span.h"

#include <stdio.h>
#include <strings.h>
#include <utf8proc.h>

enum { SHOWN_BYTES = 60 };

// The length of the blank at one end of a span that is not empty, or 0.
static int64_t blank_length(Span span, bool at_end) {
    static const char *const wide_blanks[] = {"\u00A0", "\u200B", "\u202F", "\u3000", "\uFEFF", NULL};
    char c = span.text[at_end ? span.length - 1 : 0];
    if ((unsigned char)c < 0x80)
        return ascii_is_space(c) || c == '\0';
    for (const char *const *blank = wide_blanks; *blank; blank++) {
        int64_t length = (int64_t)strlen(*blank);
        if (length <= span.length && memcmp(at_end ? span_end(span) - length : span.text, *blank, length) == 0)
            return length;
    }
    return 0;
}

Span span_trim(Span span) {
    for (int64_t blank; span.length > 0 && (blank = blank_length(span, false)) > 0; span.length -= blank)
        span.text += blank;
    for (int64_t blank; span.length > 0 && (blank = blank_length(span, true)) > 0;)
        span.length -= blank;
    return span;
}

bool span_is_one_of(Span span, const char *const *words) {
    for (; *words; words++)
        if ((int64_t)strlen(*words) == span.length && strncasecmp(span.text, *words, span.length) == 0)
            return true;
    return false;
}

bool span_next_item(Span *rest, char separator, Span *item) {
    if (!rest->text)
        return false;
    const char *stop = memchr(rest->text, separator, rest->length);
    *item = stop ? span_between(rest->text, stop) : *rest;
    *rest = stop ? span_between(stop + 1, span_end(*rest)) : (Span){0};
    return true;
}

int64_t span_utf8_length(Span span) {
    int64_t at = 0;
    for (int32_t code = 0; at < span.length;) {
        int64_t length = utf8proc_iterate((const uint8_t *)span.text + at, span.length - at, &code);
        if (length < 1)
            break;
        at += length;
    }
    return at;
}

Description describe_span(Span span) {
    Description shown = {"\""};
    int64_t used = 1, at = 0;
    while (at < span.length && used < SHOWN_BYTES) {
        int32_t code = 0;
        int64_t length = utf8proc_iterate((const uint8_t *)span.text + at, span.length - at, &code);
        if (length < 1 || code < 0x20 || (code >= 0x7F && code < 0xA0)) {
            used += snprintf(shown.text + used, sizeof shown.text - used, "\\x%02X", (unsigned char)span.text[at++]);
        } else {
            memcpy(shown.text + used, span.text + at, length);
            used += length;
            at += length;
        }
    }
    snprintf(shown.text + used, sizeof shown.text - used, "%s", at < span.length ? "...\"" : "\"");
    return shown;
}
