// Unigram: of all the ways to spell a word, the one whose tokens' scores have the highest sum, by Viterbi's algorithm.
#include "runtime/text/characters.h"
#include "runtime/text/models.h"

// The best spelling of the word up to some byte.
typedef struct Path {
    double score;
    int32_t token, start; // of its last token. `start` is -1 until there is a path.
    int32_t next_end;     // on the best path through the whole word
} Path;

static bool offer_path(Path *path, double score, int32_t token, int64_t start) {
    bool is_better = path->start < 0 || score > path->score;
    if (is_better)
        *path = (Path){score, token, .start = (int32_t)start};
    return is_better;
}

static bool find_paths(const DlcTokenModel *model, Span word, Path *paths, Error *error) {
    for (int64_t i = 0; i <= word.length; i++)
        paths[i] = (Path){.start = -1};
    for (int64_t start = 0, after; start < word.length; start = after) {
        after = start + character_length(word.text[start]);
        bool is_known = false;
        int32_t node = TRIE_ROOT;
        for (int64_t end = start + 1; end <= word.length; end++) {
            if ((node = trie_step(model->trie, node, word.text[end - 1])) == TRIE_NONE)
                break;
            int32_t token = model->trie[node].value;
            if (token == TRIE_NONE)
                continue;
            offer_path(&paths[end], model->scores[token] + paths[start].score, token, start);
            is_known |= end == after;
        }
        if (!is_known &&
            offer_path(&paths[after], model->unknown_score + paths[start].score, (int32_t)model->unknown, start) &&
            model->unknown == DLC_NO_TOKEN)
            return FAIL(error, "the tokenizer has no token for %s, and no unk_id",
                        describe_span(span_part(word, start, after)).text);
    }
    return true;
}

static bool add_unknown(const DlcTokenModel *model, Span text, Tokens *tokens, Error *error) {
    int32_t token = model_find(model, text);
    if (token == TRIE_NONE && model_has_bytes(model, text))
        return model_add_bytes(model, text, tokens, error);
    return tokens_add(tokens, token == TRIE_NONE ? (int32_t)model->unknown : token, error);
}

bool unigram_encode(const DlcTokenModel *model, Span word, ModelMemory *memory, Tokens *tokens, Error *error) {
    if (!RESERVE(memory->paths, memory->path_capacity, word.length + 1, error) ||
        !find_paths(model, word, memory->paths, error))
        return false;
    Path *paths = memory->paths;
    for (int32_t end = (int32_t)word.length; end > 0; end = paths[end].start)
        paths[paths[end].start].next_end = end;
    for (int64_t start = 0, end; start < word.length; start = end) {
        end = paths[start].next_end;
        bool is_unknown = paths[end].token == model->unknown;
        while (is_unknown && end < word.length && paths[paths[end].next_end].token == model->unknown)
            end = paths[end].next_end;
        if (!(is_unknown ? add_unknown(model, span_part(word, start, end), tokens, error)
                         : tokens_add(tokens, paths[end].token, error)))
            return false;
    }
    return true;
}
