// One row of a `tokenizer` reader's input: its texts' tokens, cut to fit, among the special ones.
#pragma once

#include "common/abi/reader.h"
#include "runtime/text/buffer.h"

#include <jansson.h>

typedef struct RowMaker RowMaker;

typedef struct {
    Tokens values; // of the reader's part
    bool is_cut;
} TokenRow;

// For rows of at most `width` tokens. The reader must outlive it. NULL on failure.
RowMaker *row_maker_open(const DlcReader *reader, int64_t width, Error *error);
void row_maker_close(RowMaker *maker); // accepts NULL

// A row is begun, given its first (0) and perhaps its second (1) text or else its words, and then finished.
void row_begin(RowMaker *maker);
bool row_add_text(RowMaker *maker, int which, Span text, Error *error);
bool row_add_word(RowMaker *maker, int which, Span word, int32_t label, Error *error);

// These give NULL on failure. A row lasts until the next.
const TokenRow *row_finish(RowMaker *maker, Error *error);
const TokenRow *row_of_chat(RowMaker *maker, json_t *messages, Error *error);

// The token with which the chat template ends the assistant's turns, or DLC_NO_TOKEN.
bool row_maker_find_turn_end(RowMaker *maker, int32_t *token, Error *error);

// Adds {"role": ..., "content": ...} to a list. Fails if the content is not UTF-8.
bool messages_add(json_t *messages, const char *role, Span content, Error *error);
