#include "runtime/text/added_tokens.h"

#include "common/macros.h"
#include "common/text/trie.h"
#include "runtime/text/characters.h"
#include "runtime/text/normalizer.h"

#include <stdlib.h>

// The keys get only their lengths, since the texts move as they grow.
static bool spell_keys(const DlcTokenizer *tokenizer, Steps *normalizers, TrieKey *keys, int64_t *count,
                       TextBuffer *texts, Error *error) {
    for (int32_t i = 0; i < tokenizer->added_count; i++) {
        if (tokenizer->added[i].is_normalized != (normalizers != NULL))
            continue;
        Span text = span_of_text(dlc_token_spelling(tokenizer, tokenizer->added[i].token));
        if ((normalizers && !normalize(normalizers, text, &text, NULL, error)) || !buffer_add(texts, text, error))
            return false;
        keys[(*count)++] = (TrieKey){{NULL, text.length}, i};
    }
    return true;
}

bool added_tokens_index(AddedTokens *added, const DlcTokenizer *tokenizer, Steps *normalizers, Error *error) {
    *added = (AddedTokens){.tokens = tokenizer->added};
    TextBuffer texts = {0};
    int64_t count = 0;
    TrieKey *keys = allocate(tokenizer->added_count, sizeof *keys, error);
    bool ok = keys && spell_keys(tokenizer, normalizers, keys, &count, &texts, error);
    for (int64_t i = 0, start = 0; ok && i < count; start += keys[i++].text.length)
        keys[i].text.text = texts.text + start;
    ok = ok && (count == 0 || (added->trie = trie_build(keys, count, &(int64_t){0}, error)));
    free(keys);
    free(texts.text);
    return ok;
}

static bool touches_word(Span text, int64_t start, int64_t end) {
    return (start > 0 && character_is(character_take_last(text, &start), CHARACTER_OF_WORDS)) ||
           (end < text.length && character_is(character_take(text, &end), CHARACTER_OF_WORDS));
}

void added_tokens_next(AddedSearch *search) {
    const DlcTrieNode *trie = search->added->trie;
    Span text = search->text;
    while (trie && search->searched < text.length) {
        int64_t start = search->searched++;
        if (trie_step(trie, TRIE_ROOT, text.text[start]) == TRIE_NONE)
            continue;
        int32_t index = 0;
        int64_t end = start + trie_longest(trie, TRIE_ROOT, span_from(text, start), &index);
        const DlcAddedToken *token = &search->added->tokens[index];
        search->searched = MAX(search->searched, end);
        if (end == start || (token->is_single_word && touches_word(text, start, end)))
            continue;
        search->token = token->token;
        search->before = span_part(text, search->end, MAX(start, search->end));
        search->before = token->takes_space_before ? trim_end(search->before) : search->before;
        search->end = token->takes_space_after ? trim_start(span_from(text, end)).text - text.text : end;
        return;
    }
    search->token = DLC_NO_TOKEN;
    search->before = span_from(text, search->end);
}

static int compare_with_added(const void *token, const void *added) {
    return *(const int32_t *)token - ((const DlcAddedToken *)added)->token;
}

const DlcAddedToken *added_token_find(const DlcTokenizer *tokenizer, int32_t token) {
    if (tokenizer->added_count == 0)
        return NULL;
    return bsearch(&token, tokenizer->added, tokenizer->added_count, sizeof *tokenizer->added, compare_with_added);
}
