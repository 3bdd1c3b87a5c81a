// From tokens to text, one token at a time. The pieces are always whole UTF-8, and special tokens give none.
#pragma once

#include "runtime/text/buffer.h"

typedef struct TextDecoder TextDecoder;

TextDecoder *text_decoder_open(const DlcTokenizer *tokenizer, Error *error); // NULL on failure
void text_decoder_close(TextDecoder *decoder);                               // accepts NULL

// Starts a text that follows these tokens. At the very start of one, many tokenizers drop a space.
void text_decoder_start(TextDecoder *decoder, const int32_t *before, int64_t count);

// Adds what the token completes, which may be nothing yet. DLC_NO_TOKEN ends the text.
bool text_decode(TextDecoder *decoder, int32_t token, TextBuffer *text, Error *error);
