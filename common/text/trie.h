// A double-array trie from texts to numbers: a node's child for a byte is `base + byte`, if that names it as `parent`.
#pragma once

#include "common/abi/tokenizer.h"
#include "common/base/error.h"
#include "common/bytes/span.h"

enum { TRIE_ROOT = 0, TRIE_NONE = -1 };

typedef struct {
    Span text;
    int32_t value; // not negative
} TrieKey;

// Sorts the keys. Of equal texts, the highest value stays. Gives nodes for free(), or NULL.
DlcTrieNode *trie_build(TrieKey *keys, int64_t count, int64_t *size, Error *error);

static inline int32_t trie_step(const DlcTrieNode *trie, int32_t node, char byte) {
    int32_t child = trie[node].base + (uint8_t)byte;
    return trie[child].parent == node ? child : TRIE_NONE;
}

// From a node that may be TRIE_NONE.
static inline int32_t trie_walk(const DlcTrieNode *trie, int32_t node, Span text) {
    for (int64_t i = 0; i < text.length && node != TRIE_NONE; i++)
        node = trie_step(trie, node, text.text[i]);
    return node;
}

static inline int32_t trie_value(const DlcTrieNode *trie, int32_t node) {
    return node == TRIE_NONE ? TRIE_NONE : trie[node].value;
}

// The length of the longest start of the text that leads from the node to a value, or 0.
int64_t trie_longest(const DlcTrieNode *trie, int32_t node, Span text, int32_t *value);
