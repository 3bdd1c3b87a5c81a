#include "runtime/data/values/key.h"

#include "runtime/data/values/instant_text.h"
#include "runtime/data/values/number.h"

#include <stdlib.h>
#include <utf8proc.h>

static const char *skip_digits(const char *at, const char *end) {
    while (at < end && ascii_is_digit(*at))
        at++;
    return at;
}

// Whole numbers keep their digits, however many. An exponent needs a mark before it or a sign, as no hexadecimal id
// has.
static bool respell_number(char mark, Key *key) {
    Span text = key->text;
    const char *end = span_end(text), *first = text.text + (*text.text == '-'), *after = skip_digits(first, end);
    bool has_leading_zero = after - first > 1 && *first == '0';
    if (after == end || has_leading_zero)
        return true;
    bool has_signed_exponent = end - after > 1 && (*after | 0x20) == 'e' && (after[1] == '-' || after[1] == '+');
    double value;
    if ((*after != mark && !has_signed_exponent) || number_scan(text.text, end, mark, &value) != end)
        return false;
    const char *zeros = after + 1;
    while (zeros < end && *zeros == '0')
        zeros++;
    if (value != 0 && zeros == end) {
        key->text = span_between(text.text, after);
        return true;
    }
    value = number_exact(text, value);
    key->is_rounded = fabs(value) > 0x1p53;
    key->text = number_spell(value, false, &key->room);
    return true;
}

static bool is_ascii(Span text) {
    char bits = 0;
    for (int64_t i = 0; i < text.length; i++)
        bits |= text.text[i];
    return !(bits & 0x80);
}

static bool spell_hexadecimal(Span bytes, Key *key, Error *error) {
    if (!(key->allocated = allocate(2 * bytes.length + 1, 1, error)))
        return false;
    for (int64_t i = 0; i < bytes.length; i++)
        snprintf(key->allocated + 2 * i, 3, "%02x", (uint8_t)bytes.text[i]);
    key->text = (Span){key->allocated, 2 * bytes.length};
    return true;
}

static bool compose(const Cell *cell, Key *key, Error *error) {
    int64_t length = utf8proc_map((const uint8_t *)key->text.text, key->text.length, (uint8_t **)&key->allocated,
                                  UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    if (length >= 0) {
        key->text = (Span){key->allocated, length};
        return true;
    }
    if (cell->kind == CELL_BYTES)
        return spell_hexadecimal(cell->span, key, error);
    return FAIL(error, "%s is not UTF-8; name the file's encoding, as in --encoding windows-1252",
                describe_span(key->text).text);
}

static bool respell_text(const Cell *cell, bool has_decimal_commas, Key *key, Error *error) {
    static const char *const truths[] = {"true", NULL}, *const falsehoods[] = {"false", NULL};
    Span text = key->text = span_trim(cell->span);
    if (text.length == 0)
        return true;
    if (cell->kind == CELL_JSON && (*text.text == '[' || *text.text == '{'))
        return FAIL(error, "it is %s, and one value is needed", *text.text == '[' ? "a list" : "an object");
    if (!is_ascii(text))
        return compose(cell, key, error);
    if (ascii_is_letter(*text.text)) {
        if ((*text.text | 0x20) == 't' && span_is_one_of(text, truths))
            key->text = span_of("1");
        if ((*text.text | 0x20) == 'f' && span_is_one_of(text, falsehoods))
            key->text = span_of("0");
        return true;
    }
    Instant instant;
    bool is_read =
        respell_number('.', key) || (has_decimal_commas && cell_is_in_table(cell) && respell_number(',', key));
    if (!is_read && instant_from_iso(text, &instant))
        key->text = instant_spell(instant, &key->room);
    return true;
}

bool cell_key(const Cell *cell, bool has_decimal_commas, Key *key, Error *error) {
    if (key->allocated)
        key_free(key);
    key->text = (Span){"", 0};
    key->is_rounded = false;
    if (cell->kind == CELL_LIST && cell->list.count == 1)
        cell = cell->list.items;
    if (cell_is_missing(cell) || (cell->kind == CELL_NUMBERS && cell->span.length == 0))
        return true;
    if (cell_has_text(cell))
        return respell_text(cell, has_decimal_commas, key, error);
    if (!cell_spell(cell, &key->room, &key->text, error))
        return false;
    if (cell->kind == CELL_NUMBERS && kind_is_float((ElementKind)cell->element_kind)) {
        double value;
        elements_decode(cell_element(cell), cell->span.text, 1, &value);
        key->is_rounded = fabs(value) > (cell->element_bytes < sizeof(double) ? 0x1p24 : 0x1p53);
        key->text.length = isnan(value) ? 0 : key->text.length;
    }
    return true;
}

void key_free(Key *key) {
    free(key->allocated);
    key->allocated = NULL;
}
