// From text to tokens, as Hugging Face's `tokenizers` does it:
//   added_tokens.c  finds the tokens that stay whole
//   normalizer.c    rewrites what lies between them
//   splitter.c      cuts that into words
//   models.h        makes each word's tokens
// token_row.c then adds the special tokens around them, and decoder.c goes back to text.
#pragma once

#include "runtime/text/buffer.h"

typedef struct TextEncoder TextEncoder; // for one thread

TextEncoder *text_encoder_open(const DlcTokenizer *tokenizer, Error *error); // NULL on failure
void text_encoder_close(TextEncoder *encoder);                               // accepts NULL

// Adds a text's tokens, but may stop once there are more than `enough` in all. Fails if it is not UTF-8.
bool text_encode(TextEncoder *encoder, Span text, int64_t enough, Tokens *tokens, Error *error);

// The same, and changes each of the rising places in the text to the number of the first token that reaches past it.
bool text_encode_with_places(TextEncoder *encoder, Span text, int64_t enough, Tokens *tokens, int64_t *places,
                             int64_t place_count, Error *error);
