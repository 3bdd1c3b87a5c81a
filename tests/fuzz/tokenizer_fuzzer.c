// The input is a tokenizer.json. What is made of it encodes some texts and the input itself, and decodes every token.
#include "frontend/tokenizer/tokenizer.h"
#include "runtime/text/decoder.h"
#include "runtime/text/encoder.h"
#include "runtime/text/patterns.h"
#include "tests/fuzz/harness.h"

#include <stdlib.h>

static bool encode(const DlcTokenizer *tokenizer, const char *text, Error *error) {
    Tokens tokens = {0};
    int64_t places[] = {0, 0, (int64_t)strlen(text)};
    TextEncoder *encoder = text_encoder_open(tokenizer, error);
    bool ok = encoder && text_encode_with_places(encoder, span_of(text), 200, &tokens, places, 3, error);
    for (int64_t i = 0; i < tokens.count; i++)
        if (tokens.items[i] < 0 || tokens.items[i] >= tokenizer->token_count)
            abort();
    text_encoder_close(encoder);
    free(tokens.items);
    return ok;
}

static bool decode(const DlcTokenizer *tokenizer, Error *error) {
    TextBuffer text = {0};
    TextDecoder *decoder = text_decoder_open(tokenizer, error);
    bool ok = decoder != NULL;
    for (int32_t token = tokenizer->token_count < 300 ? (int32_t)tokenizer->token_count : 300;
         ok && token >= DLC_NO_TOKEN; token--)
        ok = text_decode(decoder, token, &text, error);
    if (span_utf8_length(buffer_span(&text)) < text.length)
        abort();
    text_decoder_close(decoder);
    free(text.text);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    Arena *arena = arena_create();
    Error error = {0};
    const char *text = arena_format(arena, "%.*s", (int)size, (const char *)bytes);
    DlcTokenizer *tokenizer = tokenizer_compile(arena, &(TokenizerFiles){.path = "input", .text = text}, &error);
    if (tokenizer)
        tokenizer->patterns = &dlc_pattern_code;
    fuzz_report(tokenizer && encode(tokenizer, " ab <s>  A\u0301b\r\n\u4E16 12, \U0001F600a", &error) &&
                    encode(tokenizer, text, &error) && decode(tokenizer, &error),
                &error);
    arena_destroy(arena);
    return FUZZ_DONE;
}
