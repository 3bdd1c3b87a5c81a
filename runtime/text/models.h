// The three ways to make tokens of a word, which is not empty. Each adds them to `tokens`.
#pragma once

#include "common/text/trie.h"
#include "runtime/text/buffer.h"

// Room that the models keep from word to word. Starts as all zeros.
typedef struct {
    struct Symbol *symbols;
    struct MergeOffer *offers;
    struct Path *paths;
    int64_t symbol_capacity, offer_capacity, path_capacity;
} ModelMemory;

bool bpe_encode(const DlcTokenModel *model, Span word, ModelMemory *memory, Tokens *tokens, Error *error);
bool unigram_encode(const DlcTokenModel *model, Span word, ModelMemory *memory, Tokens *tokens, Error *error);
bool wordpiece_encode(const DlcTokenModel *model, Span word, Tokens *tokens, Error *error);

static inline int32_t model_find(const DlcTokenModel *model, Span text) {
    return trie_value(model->trie, trie_walk(model->trie, TRIE_ROOT, text));
}

// Whether the model falls back on tokens for bytes, and has those of this text.
static inline bool model_has_bytes(const DlcTokenModel *model, Span text) {
    for (int64_t i = 0; model->byte_tokens && i < text.length; i++)
        if (model->byte_tokens[(uint8_t)text.text[i]] == DLC_NO_TOKEN)
            return false;
    return model->byte_tokens != NULL;
}

static inline bool model_add_bytes(const DlcTokenModel *model, Span text, Tokens *tokens, Error *error) {
    for (int64_t i = 0; i < text.length; i++)
        if (!tokens_add(tokens, model->byte_tokens[(uint8_t)text.text[i]], error))
            return false;
    return true;
}
