// Byte-pair encoding: a word starts as its characters, and the neighbours whose merge has the lowest rank are joined
// until none are left. A heap keeps that fast for words of any length.
#include "runtime/text/characters.h"
#include "runtime/text/models.h"

enum { NONE = -1 };

typedef struct Symbol {
    int32_t token; // DLC_NO_TOKEN once it has joined the one before
    int32_t previous, next;
} Symbol;

// A merge that was possible at some time.
typedef struct MergeOffer {
    int32_t rank, left;
} MergeOffer;

typedef struct {
    const DlcTokenModel *model;
    Symbol *symbols;
    MergeOffer *heap;
    int64_t offers;
} Merging;

static bool add_characters(const DlcTokenModel *model, Span word, Tokens *tokens, Error *error) {
    bool owes_unknown = false;
    for (int64_t start = 0, end; start < word.length; start = end) {
        end = start + character_length(word.text[start]);
        Span parts[] = {span_of_text(start > 0 ? model->prefix : (DlcText){0}), span_part(word, start, end),
                        span_of_text(end == word.length ? model->suffix : (DlcText){0})};
        int32_t node = TRIE_ROOT;
        bool has_bytes = true;
        for (int i = 0; i < 3; i++) {
            node = trie_walk(model->trie, node, parts[i]);
            has_bytes &= model_has_bytes(model, parts[i]);
        }
        int32_t token = trie_value(model->trie, node);
        if (token == TRIE_NONE && has_bytes) {
            for (int i = 0; i < 3; i++)
                if (!model_add_bytes(model, parts[i], tokens, error))
                    return false;
            continue;
        }
        bool is_fused = token == TRIE_NONE && model->fuses_unknown;
        if ((owes_unknown && !is_fused && !tokens_add(tokens, (int32_t)model->unknown, error)) ||
            (token != TRIE_NONE && !tokens_add(tokens, token, error)))
            return false;
        owes_unknown = token == TRIE_NONE && model->unknown != DLC_NO_TOKEN;
    }
    return !owes_unknown || tokens_add(tokens, (int32_t)model->unknown, error);
}

// Of the merge of a symbol with the next, or NONE.
static int32_t rank_at(const Merging *merging, int32_t place) {
    const DlcTokenModel *model = merging->model;
    const Symbol *symbol = &merging->symbols[place];
    if (symbol->token == DLC_NO_TOKEN || symbol->next == NONE)
        return NONE;
    int32_t left = symbol->token, right = merging->symbols[symbol->next].token;
    for (uint64_t slot = dlc_merge_hash(left, right);; slot++) {
        int32_t rank = model->merge_slots[slot & (model->merge_slot_count - 1)];
        if (rank == NONE || (model->merges[rank].left == left && model->merges[rank].right == right))
            return rank;
    }
}

static bool comes_before(MergeOffer a, MergeOffer b) {
    return a.rank < b.rank || (a.rank == b.rank && a.left < b.left);
}

static void offer_merge(Merging *merging, int32_t left) {
    MergeOffer offer = {left == NONE ? NONE : rank_at(merging, left), left};
    if (offer.rank == NONE)
        return;
    int64_t place = merging->offers++;
    for (; place > 0 && comes_before(offer, merging->heap[(place - 1) / 2]); place = (place - 1) / 2)
        merging->heap[place] = merging->heap[(place - 1) / 2];
    merging->heap[place] = offer;
}

static MergeOffer take_best(Merging *merging) {
    MergeOffer *heap = merging->heap, best = heap[0], last = heap[--merging->offers];
    int64_t place = 0;
    for (int64_t child; (child = 2 * place + 1) < merging->offers; place = child) {
        child += child + 1 < merging->offers && comes_before(heap[child + 1], heap[child]);
        if (!comes_before(heap[child], last))
            break;
        heap[place] = heap[child];
    }
    heap[place] = last;
    return best;
}

static void merge_all(Merging *merging) {
    const DlcMerge *merges = merging->model->merges;
    while (merging->offers > 0) {
        MergeOffer offer = take_best(merging);
        int32_t rank = rank_at(merging, offer.left);
        if (rank == NONE || merges[rank].merged != merges[offer.rank].merged)
            continue;
        Symbol *left = &merging->symbols[offer.left], *right = &merging->symbols[left->next];
        left->token = merges[rank].merged;
        left->next = right->next;
        right->token = DLC_NO_TOKEN;
        if (left->next != NONE)
            merging->symbols[left->next].previous = offer.left;
        offer_merge(merging, left->previous);
        offer_merge(merging, offer.left);
    }
}

bool bpe_encode(const DlcTokenModel *model, Span word, ModelMemory *memory, Tokens *tokens, Error *error) {
    int32_t whole = model->takes_whole_words ? model_find(model, word) : TRIE_NONE;
    if (whole != TRIE_NONE)
        return tokens_add(tokens, whole, error);
    int64_t first = tokens->count;
    if (!add_characters(model, word, tokens, error))
        return false;
    int32_t count = (int32_t)(tokens->count - first);
    if (count < 2)
        return true;
    // Each merge takes one offer, and makes at most two.
    if (!RESERVE(memory->symbols, memory->symbol_capacity, count, error) ||
        !RESERVE(memory->offers, memory->offer_capacity, 2 * (int64_t)count, error))
        return false;
    Merging merging = {model, memory->symbols, .heap = memory->offers};
    for (int32_t i = 0; i < count; i++)
        merging.symbols[i] = (Symbol){tokens->items[first + i], i - 1, i + 1 < count ? i + 1 : NONE};
    for (int32_t i = 0; i < count; i++)
        offer_merge(&merging, i);
    merge_all(&merging);
    tokens->count = first;
    for (int32_t i = 0; i != NONE; i = merging.symbols[i].next)
        tokens->items[tokens->count++] = merging.symbols[i].token;
    return true;
}
