#include "runtime/text/characters.h"

#include "common/macros.h"

#include <utf8proc.h>

static const uint32_t property_runs[] = {
#include "runtime/text/properties.def"
};

static const struct {
    int32_t capital, lower;
} new_lower_cases[] = {
#include "runtime/text/lower_cases.def"
};

bool character_is(int32_t code, CharacterProperty property) {
    if (code < 0x80 && ascii_is_letter((char)code))
        return property == CHARACTER_OF_WORDS;
    int first = 0;
    for (int count = COUNT_OF(property_runs); count > 1; count -= count / 2)
        first += property_runs[first + count / 2] >> 8 <= (uint32_t)code ? count / 2 : 0;
    return property_runs[first] & property;
}

bool character_is_space(int32_t code) {
    if (code < 0x80)
        return ascii_is_space((char)code);
    return code == 0x85 || code == 0xA0 || code == 0x1680 || (code >= 0x2000 && code <= 0x200A) || code == 0x2028 ||
           code == 0x2029 || code == 0x202F || code == 0x205F || code == 0x3000;
}

bool character_is_chinese(int32_t code) {
    static const int32_t ranges[][2] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
                                        {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
    for (int i = 0; i < COUNT_OF(ranges) && code >= ranges[i][0]; i++)
        if (code <= ranges[i][1])
            return true;
    return false;
}

int32_t character_lower_case(int32_t code) {
    if (code < 0x80)
        return ascii_is_letter((char)code) ? code | 0x20 : code;
    for (int i = 0; i < COUNT_OF(new_lower_cases) && code >= new_lower_cases[i].capital; i++)
        if (code == new_lower_cases[i].capital)
            return new_lower_cases[i].lower;
    return utf8proc_tolower(code);
}

// The bytes that print stand for themselves. The others follow one another from U+0100 on.
enum { AFTER_CONTROLS = 0x121, SOFT_HYPHEN = 0xAD, LAST_STAND_IN = 0x143 };

int32_t character_of_byte(uint8_t byte) {
    if (byte <= ' ')
        return 0x100 + byte;
    if (byte >= 0x7F && byte <= 0xA0)
        return AFTER_CONTROLS + byte - 0x7F;
    return byte == SOFT_HYPHEN ? LAST_STAND_IN : byte;
}

int32_t byte_of_character(int32_t code) {
    if (code < 0x100)
        return character_of_byte((uint8_t)code) == code ? code : -1;
    if (code < LAST_STAND_IN)
        return code < AFTER_CONTROLS ? code - 0x100 : code - AFTER_CONTROLS + 0x7F;
    return code == LAST_STAND_IN ? SOFT_HYPHEN : -1;
}

Span trim_start(Span text) {
    int64_t start = 0;
    for (int64_t next = 0; start < text.length && character_is_space(character_take(text, &next));)
        start = next;
    return (Span){text.text + start, text.length - start};
}

Span trim_end(Span text) {
    for (int64_t last = text.length; last > 0 && character_is_space(character_take_last(text, &last));)
        text.length = last;
    return text;
}
