// The vocabulary, and the tables that its model searches.
#include "common/macros.h"
#include "common/text/trie.h"
#include "frontend/tokenizer/reading.h"
#include "support/text.h"

#include <math.h>
#include <stdlib.h>

static const char WORD_MARK[] = "\u2581"; // SentencePiece's space
static const double UNKNOWN_PENALTY = 10;
enum { MOST_CHARACTER_BYTES = 4 }; // in UTF-8

static void read_vocabulary(Reading *reading, json_t *model) {
    json_t *vocabulary = member(model, "vocab"), *id = NULL;
    if (json_object_size(vocabulary) == 0)
        reading_fail(reading, "vocab must be an object with an id for each token");
    const char *text = NULL;
    size_t length = 0;
    json_object_keylen_foreach(vocabulary, text, length, id) {
        add_token(reading, (Span){text, (int64_t)length}, need_count(reading, id, "each id in vocab"));
    }
}

static int32_t need_token(Reading *reading, Span spelling, const char *what) {
    int32_t token = find_token(reading, spelling);
    if (token == DLC_NO_TOKEN)
        reading_fail(reading, "%s, %s, is not in vocab", what, describe_span(spelling).text);
    return token;
}

static int32_t read_unknown(Reading *reading, const json_t *model) {
    return need_token(reading, need_text(reading, member(model, "unk_token"), "unk_token"), "unk_token");
}

static DlcText read_affix(Reading *reading, const json_t *model, const char *name) {
    return keep_text(reading, member(model, name) ? need_text(reading, member(model, name), name) : span_of(""));
}

static void read_byte_tokens(Reading *reading, const json_t *model) {
    if (!read_truth(reading, model, "byte_fallback", false))
        return;
    int32_t *tokens = NEW_ARRAY(reading->arena, int32_t, 256);
    for (int byte = 0; byte < 256; byte++)
        tokens[byte] = find_token(reading, span_of(arena_format(reading->scratch, "<0x%02X>", byte)));
    reading->tokenizer->model.byte_tokens = tokens;
}

static void build_trie(Reading *reading, int64_t most_bytes) {
    TrieKey *keys = NEW_ARRAY(reading->scratch, TrieKey, reading->spellings.count);
    int64_t count = 0;
    for (int32_t token = 0; token < reading->spellings.count; token++) {
        Span spelling = reading->spellings.items[token];
        if (spelling.length > 0 && spelling.length <= most_bytes)
            keys[count++] = (TrieKey){spelling, token};
    }
    DlcTokenModel *model = &reading->tokenizer->model;
    DlcTrieNode *trie = trie_build(keys, count, &model->trie_size, reading->error);
    if (!trie)
        reading_fail(reading, "out of memory");
    model->trie = arena_copy(reading->arena, trie, model->trie_size * sizeof *trie);
    free(trie);
}

// ---- BPE. ----

// Either "left right" or ["left", "right"].
static DlcMerge read_merge(Reading *reading, const json_t *given, Text *joined) {
    Span left, right;
    if (json_array_size(given) == 2) {
        left = need_text(reading, json_array_get(given, 0), "each part of a merge");
        right = need_text(reading, json_array_get(given, 1), "each part of a merge");
    } else {
        right = need_text(reading, given, "each merge that is not a pair");
        if (!span_next_item(&right, ' ', &left) || !right.text)
            reading_fail(reading, "the merge %s must be two tokens with a space between", describe_span(left).text);
    }
    int64_t dropped = MIN(reading->tokenizer->model.prefix.length, right.length);
    joined->length = 0;
    text_append(joined, left.text, left.length);
    text_append(joined, right.text + dropped, right.length - dropped);
    return (DlcMerge){need_token(reading, left, "a part of a merge"), need_token(reading, right, "a part of a merge"),
                      need_token(reading, (Span){text_string(joined), (int64_t)joined->length}, "a merge's result")};
}

// Of two merges of the same pair, the later one counts.
static void read_merges(Reading *reading, const json_t *given) {
    DlcTokenModel *model = &reading->tokenizer->model;
    model->merge_count = (int64_t)json_array_size(given);
    model->merge_slot_count = 1;
    while (model->merge_slot_count <= 2 * model->merge_count)
        model->merge_slot_count *= 2;
    DlcMerge *merges = NEW_ARRAY(reading->arena, DlcMerge, model->merge_count);
    int32_t *slots = NEW_ARRAY(reading->arena, int32_t, model->merge_slot_count);
    memset(slots, -1, model->merge_slot_count * sizeof *slots);
    Text joined = {.arena = reading->scratch};
    uint64_t mask = model->merge_slot_count - 1;
    for (int32_t rank = 0; rank < model->merge_count; rank++) {
        DlcMerge merge = merges[rank] = read_merge(reading, json_array_get(given, rank), &joined);
        uint64_t slot = dlc_merge_hash(merge.left, merge.right) & mask;
        while (slots[slot] >= 0 && (merges[slots[slot]].left != merge.left || merges[slots[slot]].right != merge.right))
            slot = (slot + 1) & mask;
        slots[slot] = rank;
    }
    model->merges = merges;
    model->merge_slots = slots;
}

// Llama's tokenizer has no pre-tokenizer, so a whole text is one word. But if no merge joins a word to the marks before
// the next, splitting there gives the same tokens, and short words are faster and can be remembered.
static bool merges_stop_at_words(const Reading *reading) {
    const DlcTokenModel *model = &reading->tokenizer->model;
    Span mark = span_of(WORD_MARK);
    if (model->takes_whole_words || model->prefix.length || model->suffix.length ||
        find_token(reading, mark) == DLC_NO_TOKEN || (model->unknown == DLC_NO_TOKEN && !model->byte_tokens))
        return false;
    for (int byte = 0; model->unknown == DLC_NO_TOKEN && byte < 256; byte++)
        if (model->byte_tokens[byte] == DLC_NO_TOKEN)
            return false;
    for (const DlcMerge *merge = model->merges; merge < model->merges + model->merge_count; merge++) {
        Span left = reading->spellings.items[merge->left], right = reading->spellings.items[merge->right];
        if (right.length >= mark.length && span_equal((Span){right.text, mark.length}, mark) &&
            !(left.length >= mark.length && span_equal((Span){span_end(left) - mark.length, mark.length}, mark)))
            return false;
    }
    return true;
}

static void read_bpe(Reading *reading, json_t *given) {
    DlcTokenModel *model = &reading->tokenizer->model;
    if (member(given, "dropout") && json_number_value(member(given, "dropout")) != 0)
        reading_fail(reading, "dropout is not supported");
    read_vocabulary(reading, given);
    *model = (DlcTokenModel){DLC_MODEL_BPE,
                             .unknown = member(given, "unk_token") ? read_unknown(reading, given) : DLC_NO_TOKEN,
                             .fuses_unknown = read_truth(reading, given, "fuse_unk", false),
                             .prefix = read_affix(reading, given, "continuing_subword_prefix"),
                             .suffix = read_affix(reading, given, "end_of_word_suffix"),
                             .takes_whole_words = read_truth(reading, given, "ignore_merges", false)};
    read_byte_tokens(reading, given);
    read_merges(reading, need_list(reading, member(given, "merges"), "merges"));
    build_trie(reading, model->takes_whole_words ? INT64_MAX
                                                 : model->prefix.length + MOST_CHARACTER_BYTES + model->suffix.length);
    if (merges_stop_at_words(reading))
        add_step(reading, &reading->splitters,
                 (DlcTextStep){DLC_STEP_SPLIT, DLC_MATCH_RUNS, .option = DLC_SPLIT_WITH_NEXT,
                               .wanted = {WORD_MARK, sizeof WORD_MARK - 1}});
}

// ---- Unigram. ----

// `tokenizers` reads a number as its digits, rounded to a double, times or over a power of ten. That may be off in the
// last place, which decides between spellings that would tie, such as those of "......".
static double as_tokenizers_reads(double score) {
    char text[32];
    int decimals = 14; // then the shortest that give the number, as files have it
    do
        snprintf(text, sizeof text, "%.*e", decimals, fabs(score));
    while (strtod(text, NULL) != fabs(score) && ++decimals <= 16);
    char *mark = strchr(text, 'e');
    long exponent = strtol(mark + 1, NULL, 10) - (mark - text - 2);
    text[1] = text[0];
    uint64_t digits = strtoull(text + 1, NULL, 10);
    for (; digits && digits % 10 == 0; digits /= 10)
        exponent++;
    return exponent >= 0 || exponent < -300 ? score : copysign((double)digits / pow(10, (double)-exponent), score);
}

static void read_unigram(Reading *reading, json_t *given) {
    const json_t *entries = need_list(reading, member(given, "vocab"), "vocab"), *unknown = member(given, "unk_id");
    int64_t count = (int64_t)json_array_size(entries);
    if (count == 0 || count > MAX_TOKEN_COUNT)
        reading_fail(reading, "vocab must have from 1 to %d tokens", MAX_TOKEN_COUNT);
    double *scores = NEW_ARRAY(reading->arena, double, count), lowest = INFINITY;
    for (int32_t token = 0; token < count; token++) {
        const json_t *entry = json_array_get(entries, token), *score = json_array_get(entry, 1);
        if (!json_is_number(score))
            reading_fail(reading, "token %d of vocab must be a string and a score", token);
        add_token(reading, need_text(reading, json_array_get(entry, 0), "each token"), token);
        scores[token] = as_tokenizers_reads(json_number_value(score));
        lowest = MIN(lowest, scores[token]);
    }
    DlcTokenModel *model = &reading->tokenizer->model;
    *model =
        (DlcTokenModel){DLC_MODEL_UNIGRAM, .unknown = unknown ? need_count(reading, unknown, "unk_id") : DLC_NO_TOKEN,
                        .scores = scores, .score_count = count, .unknown_score = lowest - UNKNOWN_PENALTY};
    if (model->unknown >= count)
        reading_fail(reading, "unk_id is %jd, but there are %jd tokens", model->unknown, count);
    read_byte_tokens(reading, given);
    build_trie(reading, INT64_MAX);
}

static void read_wordpiece(Reading *reading, json_t *given) {
    const char *limit = "max_input_chars_per_word";
    read_vocabulary(reading, given);
    reading->tokenizer->model =
        (DlcTokenModel){DLC_MODEL_WORDPIECE, .unknown = read_unknown(reading, given),
                        .prefix = read_affix(reading, given, "continuing_subword_prefix"),
                        .most_word_characters = need_count(reading, member(given, limit), limit)};
    build_trie(reading, INT64_MAX);
}

// Early files name no type.
static const char *guess_type(const json_t *model) {
    if (member(model, "merges"))
        return "BPE";
    if (json_is_array(member(model, "vocab")))
        return "Unigram";
    return member(model, "max_input_chars_per_word") ? "WordPiece" : "WordLevel";
}

void read_model(Reading *reading, json_t *model) {
    reading->part = "model";
    const char *type = member(model, "type") ? enter_component(reading, model, "model") : guess_type(model);
    if (strcmp(type, "BPE") == 0)
        read_bpe(reading, model);
    else if (strcmp(type, "Unigram") == 0)
        read_unigram(reading, model);
    else if (strcmp(type, "WordPiece") == 0)
        read_wordpiece(reading, model);
    else
        refuse_component(reading, "model", type);
}
