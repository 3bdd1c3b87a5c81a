// Characters, as the `tokenizers` package sees them. All text here is valid UTF-8.
#pragma once

#include "common/bytes/unicode.h"

typedef enum {
    CHARACTER_PUNCTUATION = 1,
    CHARACTER_DIGIT = 2,
    CHARACTER_OF_WORDS = 4,
    CHARACTER_CONTROL = 8,
    CHARACTER_NONSPACING = 16,
    CHARACTER_MARK = 32,
    CHARACTER_UNKNOWN_TO_NORMAL_FORMS = 64,
} CharacterProperty;

bool character_is(int32_t code, CharacterProperty property);
bool character_is_space(int32_t code);
bool character_is_chinese(int32_t code);
int32_t character_lower_case(int32_t code);

// The characters that byte-level vocabularies have for bytes, and back. Others give -1.
int32_t character_of_byte(uint8_t byte);
int32_t byte_of_character(int32_t code);

static inline int character_length(char first_byte) {
    uint8_t byte = (uint8_t)first_byte;
    if (byte < 0x80)
        return 1;
    return 2 + (byte >= 0xE0) + (byte >= 0xF0);
}

// The character at a place, which is moved past it.
static inline int32_t character_take(Span text, int64_t *at) {
    int length = character_length(text.text[*at]);
    int32_t code = (uint8_t)text.text[(*at)++] & (length == 1 ? 0x7F : 0x7F >> length);
    while (--length > 0)
        code = code << 6 | (text.text[(*at)++] & 0x3F);
    return code;
}

// The character before a place, which is moved to its start.
static inline int32_t character_take_last(Span text, int64_t *at) {
    while (continues_character(text.text[--*at])) {
    }
    return character_take(text, &(int64_t){*at});
}

// Without the white space at one end.
Span trim_start(Span text);
Span trim_end(Span text);
