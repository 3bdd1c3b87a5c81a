#include "runtime/text/encoder.h"

#include "common/macros.h"
#include "runtime/text/added_tokens.h"
#include "runtime/text/models.h"
#include "runtime/text/normalizer.h"
#include "runtime/text/splitter.h"

#include <stdlib.h>
#include <xxhash.h>

enum { REMEMBERED_WORDS = 1 << 14, MOST_TEXT_BYTES = 1 << 28 };

// Most words have been seen before. Each has one place in a table, which the latest takes.
typedef struct {
    uint8_t length, count;
    char text[30];
    int32_t tokens[8];
} KnownWord;

struct TextEncoder {
    const DlcTokenModel *model;
    Steps normalizers, splitters;
    AddedTokens as_written, as_normalized;
    ModelMemory memory;
    KnownWord *known;
    Tokens trial;
};

// One call's work. Its functions give false to stop, which is a failure unless it has enough.
typedef struct {
    TextEncoder *encoder;
    Tokens *tokens;
    int64_t enough;
    Error *error;
    bool has_enough;
} Encoding;

TextEncoder *text_encoder_open(const DlcTokenizer *tokenizer, Error *error) {
    TextEncoder *encoder = allocate(1, sizeof *encoder, error);
    if (!encoder)
        return NULL;
    encoder->model = &tokenizer->model;
    if (steps_open(&encoder->normalizers, tokenizer->normalizers, tokenizer->patterns, error) &&
        steps_open(&encoder->splitters, tokenizer->splitters, tokenizer->patterns, error) &&
        added_tokens_index(&encoder->as_written, tokenizer, NULL, error) &&
        added_tokens_index(&encoder->as_normalized, tokenizer, &encoder->normalizers, error) &&
        (encoder->known = allocate(REMEMBERED_WORDS, sizeof(KnownWord), error)))
        return encoder;
    text_encoder_close(encoder);
    return NULL;
}

void text_encoder_close(TextEncoder *encoder) {
    if (!encoder)
        return;
    steps_close(&encoder->normalizers);
    steps_close(&encoder->splitters);
    free(encoder->as_written.trie);
    free(encoder->as_normalized.trie);
    free(encoder->memory.symbols);
    free(encoder->memory.offers);
    free(encoder->memory.paths);
    free(encoder->known);
    free(encoder->trial.items);
    free(encoder);
}

static bool run_model(TextEncoder *encoder, Span word, Tokens *tokens, Error *error) {
    switch ((DlcTokenModelKind)encoder->model->kind) {
    case DLC_MODEL_BPE: return bpe_encode(encoder->model, word, &encoder->memory, tokens, error);
    case DLC_MODEL_UNIGRAM: return unigram_encode(encoder->model, word, &encoder->memory, tokens, error);
    case DLC_MODEL_WORDPIECE: break;
    }
    return wordpiece_encode(encoder->model, word, tokens, error);
}

static bool encode_word(TextEncoder *encoder, Span word, Tokens *tokens, Error *error) {
    KnownWord *known = &encoder->known[XXH3_64bits(word.text, word.length) % REMEMBERED_WORDS];
    int64_t first = tokens->count;
    if (!RESERVE(tokens->items, tokens->capacity, first + COUNT_OF(known->tokens), error))
        return false;
    if (span_equal(word, (Span){known->text, known->length})) {
        memcpy(tokens->items + first, known->tokens, sizeof known->tokens);
        tokens->count += known->count;
        return true;
    }
    if (!run_model(encoder, word, tokens, error))
        return false;
    if (word.length <= COUNT_OF(known->text) && tokens->count - first <= COUNT_OF(known->tokens)) {
        known->length = (uint8_t)word.length;
        known->count = (uint8_t)(tokens->count - first);
        memcpy(known->text, word.text, word.length);
        memcpy(known->tokens, tokens->items + first, sizeof known->tokens);
    }
    return true;
}

static bool take_word(void *context, Span word) {
    Encoding *encoding = context;
    encoding->has_enough = encoding->tokens->count > encoding->enough;
    return !encoding->has_enough && encode_word(encoding->encoder, word, encoding->tokens, encoding->error);
}

// For what lies between the tokens that are found as they are written.
static bool encode_stretch(Encoding *encoding, Span text, bool is_first) {
    TextEncoder *encoder = encoding->encoder;
    Splitter splitter = {&encoder->splitters, take_word, encoding, encoding->error};
    AddedSearch search = {.added = &encoder->as_normalized};
    if (!normalize(&encoder->normalizers, text, &search.text, &is_first, encoding->error))
        return false;
    for (;; is_first = false) {
        added_tokens_next(&search);
        if (!split_into_words(&splitter, search.before, is_first))
            return false;
        if (search.token == DLC_NO_TOKEN)
            return true;
        if (!tokens_add(encoding->tokens, search.token, encoding->error))
            return false;
    }
}

// The tokens before a place in a stretch are those that it shares with the text up to there.
static bool count_tokens_before(Encoding *encoding, Span start, bool is_first, int64_t first_token, int64_t *count) {
    const Tokens *tokens = encoding->tokens;
    Tokens *trial = &encoding->encoder->trial;
    trial->count = 0;
    if (!encode_stretch(&(Encoding){encoding->encoder, trial, INT64_MAX, .error = encoding->error}, start, is_first))
        return false;
    int64_t shared = 0;
    while (shared < MIN(trial->count, tokens->count - first_token) &&
           trial->items[shared] == tokens->items[first_token + shared])
        shared++;
    *count = first_token + shared;
    return true;
}

static bool check_text(Span text, Error *error) {
    if (text.length > MOST_TEXT_BYTES)
        return FAIL(error, "the text is longer than the limit of %d MB", MOST_TEXT_BYTES >> 20);
    int64_t valid = span_utf8_length(text);
    return valid == text.length ||
           FAIL(error, "the text is not UTF-8 at %s", describe_span(span_from(text, valid)).text);
}

bool text_encode_with_places(TextEncoder *encoder, Span text, int64_t enough, Tokens *tokens, int64_t *places,
                             int64_t place_count, Error *error) {
    if (!check_text(text, error))
        return false;
    Encoding encoding = {encoder, tokens, enough, .error = error};
    AddedSearch search = {&encoder->as_written, .text = text};
    int64_t done = 0;
    for (bool is_first = true; !encoding.has_enough && search.token != DLC_NO_TOKEN; is_first = false) {
        int64_t start = search.end, first_token = tokens->count;
        added_tokens_next(&search);
        if (!encode_stretch(&encoding, search.before, is_first) && !encoding.has_enough)
            return false;
        for (; done < place_count && places[done] < start + search.before.length; done++)
            if (!count_tokens_before(&encoding, span_part(text, start, MAX(places[done], start)), is_first, first_token,
                                     &places[done]))
                return false;
        for (; done < place_count && places[done] < search.searched; done++)
            places[done] = tokens->count;
        if (!encoding.has_enough && search.token != DLC_NO_TOKEN && !tokens_add(tokens, search.token, error))
            return false;
    }
    for (; done < place_count; done++)
        places[done] = tokens->count;
    return true;
}

bool text_encode(TextEncoder *encoder, Span text, int64_t enough, Tokens *tokens, Error *error) {
    return text_encode_with_places(encoder, text, enough, tokens, NULL, 0, error);
}
