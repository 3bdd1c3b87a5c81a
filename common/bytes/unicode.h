// The facts of Unicode that utf8proc does not offer.
#pragma once

#include "common/bytes/span.h"

enum { MAX_CHARACTER_BYTES = 4, REPLACEMENT_CHARACTER = 0xFFFD };

// ---- UTF-8. ----

static inline bool continues_character(char byte) {
    return (byte & 0xC0) == 0x80;
}

// Of valid text.
static inline int64_t count_characters(Span text) {
    int64_t count = 0;
    for (int64_t i = 0; i < text.length; i++)
        count += !continues_character(text.text[i]);
    return count;
}

// ---- UTF-16 and JSON's escapes, which split a character from FIRST_PAIRED on into two surrogates. ----

enum { FIRST_HIGH_SURROGATE = 0xD800, FIRST_LOW_SURROGATE = 0xDC00, SURROGATES = 0x400, FIRST_PAIRED = 0x10000 };

static inline bool is_high_surrogate(uint32_t code) {
    return code - FIRST_HIGH_SURROGATE < SURROGATES;
}

static inline bool is_low_surrogate(uint32_t code) {
    return code - FIRST_LOW_SURROGATE < SURROGATES;
}

static inline int32_t join_surrogates(uint32_t high, uint32_t low) {
    return (int32_t)(FIRST_PAIRED + (high - FIRST_HIGH_SURROGATE) * SURROGATES + (low - FIRST_LOW_SURROGATE));
}
