// The tokenizer of the `wordpiece` reader, which a vocab.txt and the reader's own arguments describe.
#pragma once

#include "frontend/tokenizer/tokenizer.h"

typedef struct {
    const char *vocabulary;   // UTF-8, with a token on each line
    const char *added_tokens; // a tokenizer_config.json that has only `added_tokens_decoder`; or NULL
    bool lowercase, strip_accents;
} WordpieceSettings;

// As tokenizer_compile. Its hash is that of the added tokens alone, and 0 without any.
DlcTokenizer *wordpiece_compile(Arena *arena, const WordpieceSettings *settings, Error *error);

// How the reader makes a row of one text or of two.
static inline DlcTokenizing wordpiece_tokenizing(const DlcTokenizer *tokenizer, int64_t texts) {
    return (DlcTokenizing){.tokenizer = tokenizer,
                           .texts = texts,
                           .adds_special_tokens = true,
                           .start_token = DLC_NO_TOKEN,
                           .end_token = DLC_NO_TOKEN};
}
