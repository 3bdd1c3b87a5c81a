// Finds the tokens that were added to a vocabulary, such as <|im_end|>, which are never split.
#pragma once

#include "runtime/text/steps.h"

typedef struct {
    const DlcAddedToken *tokens;
    DlcTrieNode *trie; // for free(). NULL if there are none.
} AddedTokens;

// With normalisers: those that are looked for in the normalised text. With NULL: the others.
bool added_tokens_index(AddedTokens *added, const DlcTokenizer *tokenizer, Steps *normalizers, Error *error);

// Goes through those of a text. Set `added` and `text` in a zeroed one.
typedef struct {
    const AddedTokens *added;
    Span text;
    int32_t token; // the latest, or DLC_NO_TOKEN at the end
    Span before;   // what lies between that and the one before it
    int64_t end;   // of the token, and of any spaces that it takes
    int64_t searched;
} AddedSearch;

void added_tokens_next(AddedSearch *search);

// NULL for a token that was not added.
const DlcAddedToken *added_token_find(const DlcTokenizer *tokenizer, int32_t token);
