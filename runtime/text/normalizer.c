#include "runtime/text/normalizer.h"

#include "runtime/text/characters.h"

#include <stdlib.h>
#include <utf8proc.h>

static bool add_character(TextBuffer *result, int32_t code, Error *error) {
    if (!buffer_reserve(result, MAX_CHARACTER_BYTES, error))
        return false;
    if (code < 0x80)
        result->text[result->length++] = (char)code;
    else
        result->length += utf8proc_encode_char(code, (uint8_t *)result->text + result->length);
    return true;
}

// The one letter whose lower case is two characters, and the second of those.
enum { DOTTED_CAPITAL_I = 0x130, DOT_ABOVE = 0x307 };

// ---- DLC_STEP_SPACE_WORDS. ----

// BERT counts every ASCII symbol, such as $ and +.
static bool stands_alone(int32_t code) {
    if (code < 0x80)
        return !ascii_is_letter((char)code) && !ascii_is_digit((char)code);
    utf8proc_category_t category = utf8proc_category(code);
    return character_is_chinese(code) || (category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO);
}

static bool add_between_spaces(TextBuffer *result, int32_t code, Error *error) {
    return add_character(result, ' ', error) && add_character(result, code, error) && add_character(result, ' ', error);
}

static bool add_to_word(TextBuffer *result, int32_t code, bool lowercase, Error *error) {
    if (lowercase && code == DOTTED_CAPITAL_I)
        return add_character(result, 'i', error) && add_character(result, DOT_ABOVE, error);
    code = lowercase ? utf8proc_tolower(code) : code;
    return stands_alone(code) ? add_between_spaces(result, code, error) : add_character(result, code, error);
}

static bool space_words(int32_t code, int64_t flags, TextBuffer *result, Error *error) {
    enum { MOST_PARTS = 8 };
    bool lowercase = flags & DLC_WORDS_LOWERCASE;
    if (code < 0x80 && ascii_is_letter((char)code))
        return add_character(result, lowercase ? character_lower_case(code) : code, error);
    utf8proc_category_t category = utf8proc_category(code);
    if (code == '\t' || code == '\n' || code == '\r' ||
        (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP))
        return add_character(result, ' ', error);
    if (category >= UTF8PROC_CATEGORY_CC || code == REPLACEMENT_CHARACTER) // controls, formatting and private use
        return true;
    if (!(flags & DLC_WORDS_STRIP_ACCENTS))
        return add_to_word(result, code, lowercase, error);
    int32_t parts[MOST_PARTS];
    int64_t count = utf8proc_decompose_char(code, parts, MOST_PARTS, UTF8PROC_DECOMPOSE, NULL);
    for (int64_t i = 0; i < count; i++)
        if (utf8proc_category(parts[i]) != UTF8PROC_CATEGORY_MN && !add_to_word(result, parts[i], lowercase, error))
            return false;
    return true;
}

// ---- Steps that look at one character at a time. ----

static bool nmt_drops(int32_t code) {
    return (code >= 1 && code <= 8) || code == 0x0B || (code >= 0x0E && code <= 0x1F) || code == 0x7F || code == 0x8F ||
           code == 0x9F;
}

static bool nmt_makes_space(int32_t code) {
    return (code >= '\t' && code <= '\r') || code == 0x1680 || (code >= 0x200B && code <= 0x200F) || code == 0x2028 ||
           code == 0x2029 || code == 0x2581 || code == 0xFEFF || code == REPLACEMENT_CHARACTER;
}

static bool rewrite_character(Step *step, int32_t code, Error *error) {
    TextBuffer *result = &step->result;
    switch (step->given->kind) {
    case DLC_STEP_LOWERCASE:
        return code == DOTTED_CAPITAL_I ? buffer_add(result, span_of("i\u0307"), error)
                                        : add_character(result, character_lower_case(code), error);
    case DLC_STEP_CLEAN:
        return character_is(code, CHARACTER_CONTROL) ||
               add_character(result, character_is_space(code) ? ' ' : code, error);
    case DLC_STEP_SPACE_CHINESE:
        return character_is_chinese(code) ? add_between_spaces(result, code, error)
                                          : add_character(result, code, error);
    case DLC_STEP_SPACE_WORDS: return space_words(code, step->given->option, result, error);
    case DLC_STEP_DROP_NONSPACING:
        return character_is(code, CHARACTER_NONSPACING) || add_character(result, code, error);
    case DLC_STEP_DROP_MARKS: return character_is(code, CHARACTER_MARK) || add_character(result, code, error);
    case DLC_STEP_CLEAN_NMT: return nmt_drops(code) || add_character(result, nmt_makes_space(code) ? ' ' : code, error);
    default: return step_refuse(step, error);
    }
}

static bool rewrite_characters(Step *step, Span text, Error *error) {
    for (int64_t at = 0; at < text.length;)
        if (!rewrite_character(step, character_take(text, &at), error))
            return false;
    return true;
}

// ---- Unicode's normal forms. ----

static bool add_normal_form(Span text, utf8proc_option_t options, TextBuffer *result, Error *error) {
    if (text.length == 0)
        return true;
    uint8_t *normal = NULL;
    int64_t length = utf8proc_map((const uint8_t *)text.text, text.length, &normal, options);
    bool ok = length >= 0 ? buffer_add(result, (Span){(const char *)normal, length}, error)
                          : FAIL(error, "the text cannot be normalised: %s", utf8proc_errmsg(length));
    free(normal);
    return ok;
}

// Whether the character at a place, which is moved past it, stays as it is and keeps its neighbours apart.
static bool takes_inert_character(Span text, int64_t *at) {
    int32_t code = character_take(text, at);
    if (code < 0x80)
        return *at == text.length || (uint8_t)text.text[*at] < 0x80;
    return character_is(code, CHARACTER_UNKNOWN_TO_NORMAL_FORMS);
}

static bool to_normal_form(DlcTextStepKind kind, Span text, TextBuffer *result, Error *error) {
    utf8proc_option_t options = kind == DLC_STEP_NFC || kind == DLC_STEP_NFKC ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE;
    options |= UTF8PROC_STABLE | (kind == DLC_STEP_NFKC || kind == DLC_STEP_NFKD ? UTF8PROC_COMPAT : 0);
    for (int64_t start = 0, end = 0; start < text.length; start = end) {
        bool is_inert = takes_inert_character(text, &end);
        for (int64_t next = end; next < text.length && takes_inert_character(text, &next) == is_inert;)
            end = next;
        Span run = span_part(text, start, end);
        if (!(is_inert ? buffer_add(result, run, error) : add_normal_form(run, options, result, error)))
            return false;
    }
    return true;
}

// ---- SentencePiece's table of rules, which is a trie in the format of the Darts-clone library. ----

// A unit outside the table leads nowhere.
static uint32_t unit_at(DlcText table, uint32_t place) {
    return place < table.length / 4 ? (uint32_t)load_little(table.text + 4 * (int64_t)place, 4) : UINT32_MAX;
}

static uint32_t unit_offset(uint32_t unit) {
    return unit >> 10 << (unit & 0x200 ? 8 : 0);
}

// The replacement for the shortest start of the text that has one, or NULL.
static const char *find_rule(const DlcTextStep *step, Span text) {
    const uint32_t is_value = 0x80000000, has_value = 0x100;
    uint32_t place = unit_offset(unit_at(step->table, 0));
    for (int64_t i = 0; i < text.length && text.text[i]; i++) {
        place ^= (uint8_t)text.text[i];
        uint32_t unit = unit_at(step->table, place);
        if ((unit & (is_value | 0xFF)) != (uint8_t)text.text[i])
            break;
        place ^= unit_offset(unit);
        if (unit & has_value) {
            uint32_t start = unit_at(step->table, place) & ~is_value;
            bool is_sound = start < step->content.length && !continues_character(step->content.text[start]);
            return is_sound ? step->content.text + start : NULL;
        }
    }
    return NULL;
}

static int64_t grapheme_end(Span text, int64_t start) {
    int32_t state = 0, code = character_take(text, &start);
    for (int64_t next = start; next < text.length; start = next) {
        int32_t following = character_take(text, &next);
        bool are_ascii = code < 0x80 && following < 0x80;
        if (are_ascii ? code != '\r' || following != '\n' : utf8proc_grapheme_break_stateful(code, following, &state))
            break;
        code = following;
    }
    return start;
}

// As `tokenizers` applies them: to a short grapheme as a whole, and otherwise to each of its characters.
static bool apply_rules(const DlcTextStep *step, Span text, TextBuffer *result, Error *error) {
    const int64_t longest_whole = 5;
    for (int64_t start = 0; start < text.length;) {
        int64_t end = grapheme_end(text, start);
        bool is_whole =
            end - start == 1 || (end - start <= longest_whole && find_rule(step, span_part(text, start, end)));
        while (start < end) {
            Span part = {text.text + start, is_whole ? end - start : character_length(text.text[start])};
            const char *rule = find_rule(step, part);
            if (!buffer_add(result, rule ? span_of(rule) : part, error))
                return false;
            start += part.length;
        }
    }
    return true;
}

static bool run_step(Step *step, Span text, Error *error) {
    TextBuffer *result = &step->result;
    DlcTextStepKind kind = (DlcTextStepKind)step->given->kind;
    result->length = 0;
    switch (kind) {
    case DLC_STEP_NFC:
    case DLC_STEP_NFD:
    case DLC_STEP_NFKC:
    case DLC_STEP_NFKD: return to_normal_form(kind, text, result, error);
    case DLC_STEP_TRIM_START: return buffer_add(result, trim_start(text), error);
    case DLC_STEP_TRIM_END: return buffer_add(result, trim_end(text), error);
    case DLC_STEP_PREPEND:
        return buffer_add(result, span_of_text(step->given->content), error) && buffer_add(result, text, error);
    case DLC_STEP_REPLACE: return step_replace(step, text, error);
    case DLC_STEP_PRECOMPILED: return apply_rules(step->given, text, result, error);
    default: return rewrite_characters(step, text, error);
    }
}

// Whether the step's result starts with something that stands for the text's first character. A replacement stands for
// the last character of its match.
static bool check_start(Step *step, Span text, bool *keeps_start, Error *error) {
    Span first = {text.text, character_length(*text.text)};
    Search search = {step, .text = text};
    switch (step->given->kind) {
    case DLC_STEP_TRIM_END:
    case DLC_STEP_PRECOMPILED: return true;
    case DLC_STEP_REPLACE:
        if (!search_next(&search, error))
            return false;
        *keeps_start = search.match.start != 0 || search.match.end <= (step->given->content.length ? first.length : 0);
        return true;
    default:
        if (!run_step(step, first, error))
            return false;
        *keeps_start = step->result.length > 0;
        return true;
    }
}

bool normalize(Steps *steps, Span text, Span *result, bool *keeps_start, Error *error) {
    const int64_t most_bytes = 32 * text.length + (1 << 16); // no character's normal form is as much longer
    *result = text;
    for (Step *step = steps->items; step < steps->items + steps->count && result->length > 0; step++) {
        if ((keeps_start && *keeps_start && !check_start(step, *result, keeps_start, error)) ||
            !run_step(step, *result, error))
            return false;
        if (step->result.length > most_bytes)
            return FAIL(error, "the tokenizer's normalizer makes the text over 32 times as long");
        *result = buffer_span(&step->result);
    }
    return true;
}
