// WordPiece: the longest token that fits, again and again. A word that cannot be spelled out is one unknown token.
#include "runtime/text/characters.h"
#include "runtime/text/models.h"

bool wordpiece_encode(const DlcTokenModel *model, Span word, Tokens *tokens, Error *error) {
    int64_t first = tokens->count;
    int32_t node = TRIE_ROOT, after_prefix = trie_walk(model->trie, TRIE_ROOT, span_of_text(model->prefix));
    bool is_too_long = count_characters(word) > model->most_word_characters;
    for (; word.length > 0; node = after_prefix) {
        int32_t token = DLC_NO_TOKEN;
        int64_t length = is_too_long ? 0 : trie_longest(model->trie, node, word, &token);
        if (length == 0) {
            tokens->count = first;
            return tokens_add(tokens, (int32_t)model->unknown, error);
        }
        if (!tokens_add(tokens, token, error))
            return false;
        word = span_from(word, length);
    }
    return true;
}
