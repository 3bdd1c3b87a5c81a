#include "runtime/text/decoder.h"

#include "runtime/text/added_tokens.h"
#include "runtime/text/characters.h"
#include "runtime/text/normalizer.h"

#include <ctype.h>
#include <stdlib.h>

static const char REPLACEMENT[] = "\uFFFD";

// How far a step has come in stripping the start of something.
typedef struct {
    int64_t count;
    bool is_done; // something has stayed
} Stripping;

struct TextDecoder {
    const DlcTokenizer *tokenizer;
    Steps steps;
    Steps normalizers; // for the added tokens that are looked for in normalised text
    bool has_tokens;
    Stripping stripping; // of the whole text
    TextBuffer held;     // bytes that may not be whole characters yet
};

TextDecoder *text_decoder_open(const DlcTokenizer *tokenizer, Error *error) {
    TextDecoder *decoder = allocate(1, sizeof *decoder, error);
    if (!decoder)
        return NULL;
    decoder->tokenizer = tokenizer;
    if (steps_open(&decoder->steps, tokenizer->decoders, tokenizer->patterns, error) &&
        steps_open(&decoder->normalizers, tokenizer->normalizers, tokenizer->patterns, error))
        return decoder;
    text_decoder_close(decoder);
    return NULL;
}

void text_decoder_close(TextDecoder *decoder) {
    if (!decoder)
        return;
    steps_close(&decoder->steps);
    steps_close(&decoder->normalizers);
    free(decoder->held.text);
    free(decoder);
}

// A model may have more logits than its tokenizer has tokens.
static bool has_text(const DlcTokenizer *tokenizer, int32_t token) {
    const DlcAddedToken *added = added_token_find(tokenizer, token);
    return token >= 0 && token < tokenizer->token_count && dlc_token_spelling(tokenizer, token).length > 0 &&
           !(added && added->is_special);
}

void text_decoder_start(TextDecoder *decoder, const int32_t *before, int64_t count) {
    decoder->has_tokens = false;
    for (int64_t i = 0; i < count && !decoder->has_tokens; i++)
        decoder->has_tokens = has_text(decoder->tokenizer, before[i]);
    decoder->stripping = (Stripping){.is_done = decoder->has_tokens};
    decoder->held.length = 0;
}

// ---- Bytes. ----

// How many of the bytes, which do not start with a character, are the start of one.
static int64_t count_possible_start(Span bytes) {
    uint8_t first = (uint8_t)bytes.text[0];
    if (first < 0xC2 || first > 0xF4)
        return 0;
    uint8_t second = bytes.length > 1 ? (uint8_t)bytes.text[1] : 0;
    uint8_t least = 0x80, most = 0xBF;
    switch (first) { // which rules out overlong forms, surrogates and what lies beyond Unicode
    case 0xE0: least = 0xA0; break;
    case 0xF0: least = 0x90; break;
    case 0xED: most = 0x9F; break;
    case 0xF4: most = 0x8F; break;
    default: break;
    }
    if (second < least || second > most)
        return 1;
    return bytes.length > 2 && continues_character(bytes.text[2]) ? 3 : 2;
}

// Each broken character is replaced once. One that the next token may complete stays held.
static bool release_characters(TextBuffer *held, bool is_last, TextBuffer *result, Error *error) {
    Span rest = buffer_span(held);
    while (rest.length > 0) {
        int64_t valid = span_utf8_length(rest);
        if (!buffer_add(result, span_part(rest, 0, valid), error))
            return false;
        rest = span_from(rest, valid);
        int64_t broken = rest.length > 0 ? count_possible_start(rest) : 0;
        if (rest.length == 0 || (broken == rest.length && !is_last))
            break;
        if (!buffer_add(result, span_of(REPLACEMENT), error))
            return false;
        rest = span_from(rest, broken ? broken : 1);
    }
    if (rest.length > 0)
        memmove(held->text, rest.text, rest.length);
    held->length = rest.length;
    return true;
}

// An added token may have characters that stand for no byte, and is then taken as it is.
static bool hold_spelled_bytes(TextBuffer *held, Span piece, Error *error) {
    int64_t before = held->length;
    if (!buffer_reserve(held, piece.length, error))
        return false;
    for (int64_t at = 0; at < piece.length;) {
        int32_t byte = byte_of_character(character_take(piece, &at));
        if (byte < 0) {
            held->length = before;
            return buffer_add(held, piece, error);
        }
        held->text[held->length++] = (char)byte;
    }
    return true;
}

// If a run of byte tokens is not valid as a whole, each of them is replaced. So it is held until it ends.
static bool read_byte_token(TextBuffer *held, Span piece, TextBuffer *result, Error *error) {
    if (piece.length == 6 && span_starts_with(piece, span_of("<0x")) && isxdigit((uint8_t)piece.text[3]) &&
        isxdigit((uint8_t)piece.text[4]) && piece.text[5] == '>')
        return buffer_add(held, (Span){&(char){(char)strtol(piece.text + 3, NULL, 16)}, 1}, error);
    Span run = buffer_span(held);
    held->length = 0;
    bool is_valid = span_utf8_length(run) == run.length;
    for (int64_t i = 0; !is_valid && i < run.length; i++)
        if (!buffer_add(result, span_of(REPLACEMENT), error))
            return false;
    return (!is_valid || buffer_add(result, run, error)) && buffer_add(result, piece, error);
}

// ---- The steps. ----

static Span strip(Span piece, Span content, int64_t most, Stripping *stripping) {
    for (; !stripping->is_done && stripping->count < most && span_starts_with(piece, content); stripping->count++)
        piece = span_from(piece, content.length);
    stripping->is_done |= piece.length > 0;
    return piece;
}

static bool run_step(TextDecoder *decoder, Step *step, Span piece, bool is_last, Error *error) {
    TextBuffer *result = &step->result;
    Span content = span_of_text(step->given->content);
    int64_t option = step->given->option;
    result->length = 0;
    switch (step->given->kind) {
    case DLC_STEP_READ_BYTES:
        return hold_spelled_bytes(&decoder->held, piece, error) &&
               release_characters(&decoder->held, is_last, result, error);
    case DLC_STEP_READ_BYTE_TOKENS: return read_byte_token(&decoder->held, piece, result, error);
    case DLC_STEP_RESTORE_SPACES:
        return replace_text(piece, content, span_of(option && !decoder->has_tokens ? "" : " "), result, error);
    case DLC_STEP_JOIN_WORDS:
        if (!decoder->has_tokens || is_last)
            return buffer_add(result, piece, error);
        if (content.length > 0 && span_starts_with(piece, content))
            return buffer_add(result, span_from(piece, content.length), error);
        return buffer_add(result, span_of(" "), error) && buffer_add(result, piece, error);
    case DLC_STEP_STRIP: return buffer_add(result, strip(piece, content, option, &(Stripping){0}), error);
    case DLC_STEP_STRIP_TEXT: return buffer_add(result, strip(piece, content, option, &decoder->stripping), error);
    case DLC_STEP_REPLACE: return piece.length == 0 || step_replace(step, piece, error);
    default: return step_refuse(step, error);
    }
}

bool text_decode(TextDecoder *decoder, int32_t token, TextBuffer *text, Error *error) {
    const int64_t most_bytes = 1 << 24;
    bool is_last = token == DLC_NO_TOKEN;
    if (!is_last && !has_text(decoder->tokenizer, token))
        return true;
    Span piece = is_last ? span_of("") : span_of_text(dlc_token_spelling(decoder->tokenizer, token));
    const DlcAddedToken *added = added_token_find(decoder->tokenizer, token);
    if (added && added->is_normalized && !normalize(&decoder->normalizers, piece, &piece, NULL, error))
        return false;
    for (Step *step = decoder->steps.items; step < decoder->steps.items + decoder->steps.count; step++) {
        if (!run_step(decoder, step, piece, is_last, error))
            return false;
        if ((piece = buffer_span(&step->result)).length > most_bytes)
            return FAIL(error, "the tokenizer's decoder makes over 16 MB of one token");
    }
    decoder->has_tokens = true;
    return buffer_add(text, piece, error);
}
