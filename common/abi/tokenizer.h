// A Hugging Face tokenizer, as frontend/tokenizer/ makes it into tables for runtime/text/.
// Part of common/abi/abi.h: every field of a struct that has pointers takes eight bytes.
#pragma once

#include <stdint.h>

enum { DLC_NO_TOKEN = -1, DLC_NO_WORD = -1, DLC_IGNORED_LABEL = -100 };

typedef enum {
    // Normalisers, which rewrite a text.
    DLC_STEP_NFC,
    DLC_STEP_NFD,
    DLC_STEP_NFKC,
    DLC_STEP_NFKD,
    DLC_STEP_LOWERCASE,
    DLC_STEP_CLEAN,           // BERT's: drops controls, and makes all white space a space
    DLC_STEP_SPACE_CHINESE,   // BERT's: puts spaces around each Chinese character
    DLC_STEP_DROP_NONSPACING, // BERT's way to strip accents
    DLC_STEP_DROP_MARKS,
    DLC_STEP_CLEAN_NMT,
    DLC_STEP_TRIM_START,
    DLC_STEP_TRIM_END,
    DLC_STEP_PREPEND,     // `content`
    DLC_STEP_REPLACE,     // the matches by `content`. It is also a decoder.
    DLC_STEP_PRECOMPILED, // SentencePiece's: `table` is a trie of places in `content`, whose texts end with NULs
    // All of BERT's rules at once, with spaces around punctuation too. `option` has the DLC_WORDS flags. It goes by
    // utf8proc's tables, not by the older ones of `tokenizers`, since weights were trained with the ids that it gives.
    DLC_STEP_SPACE_WORDS,

    // Pre-tokenizers, which rewrite or split each piece of it.
    DLC_STEP_SPLIT,          // at the matches, as `option`, a DlcSplitting, says
    DLC_STEP_START_WITH,     // puts `content` before a piece that lacks it; with `option`, only before the text's first
    DLC_STEP_SPELL_BYTES,    // as the characters that byte-level vocabularies have for them
    DLC_STEP_REPLACE_SPACES, // by `content`

    // Decoders, which rewrite each token.
    DLC_STEP_READ_BYTES,       // undoes DLC_STEP_SPELL_BYTES
    DLC_STEP_READ_BYTE_TOKENS, // such as <0x0A>
    DLC_STEP_RESTORE_SPACES,   // from `content`. With `option`, the first token loses it instead.
    DLC_STEP_JOIN_WORDS,       // with spaces, unless a token starts with `content`
    DLC_STEP_STRIP,            // up to `option` of `content` from each token's start
    DLC_STEP_STRIP_TEXT,       // the same, from the whole text's
} DlcTextStepKind;

enum { DLC_WORDS_LOWERCASE = 1, DLC_WORDS_STRIP_ACCENTS = 2 };

// What a step looks for.
typedef enum {
    DLC_MATCH_TEXT,    // `wanted`
    DLC_MATCH_PATTERN, // `wanted`, for PCRE2 with DLC_PATTERN_OPTIONS
    DLC_MATCH_RUNS,    // `wanted`, repeated
    DLC_MATCH_SPACE,
    DLC_MATCH_PUNCTUATION,
    DLC_MATCH_DIGIT,
    DLC_MATCH_WORDS, // runs of the characters of words
} DlcMatching;

#define DLC_PATTERN_OPTIONS (PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C)

// What becomes of the matches.
typedef enum {
    DLC_SPLIT_REMOVED,
    DLC_SPLIT_ISOLATED,
    DLC_SPLIT_WITH_PREVIOUS,
    DLC_SPLIT_WITH_NEXT,
    DLC_SPLIT_CONTIGUOUS,
} DlcSplitting;

typedef struct {
    const char *text;
    int64_t length;
} DlcText;

typedef struct {
    int64_t kind;     // DlcTextStepKind
    int64_t matching; // DlcMatching
    int64_t inverts;  // the matches are what lies between those found
    int64_t option;
    DlcText wanted, content, table;
} DlcTextStep;

typedef struct {
    const DlcTextStep *items;
    int64_t count;
} DlcTextSteps;

enum { DLC_MAX_TEXT_STEPS = 32 };

// Of a double-array trie: see common/text/trie.h.
typedef struct {
    int32_t base, parent, value;
} DlcTrieNode;

typedef struct {
    int32_t left, right, merged;
} DlcMerge;

static inline uint64_t dlc_merge_hash(int32_t left, int32_t right) {
    return ((uint64_t)left << 32 | (uint64_t)right) * 0x9E3779B97F4A7C15 >> 32;
}

typedef enum { DLC_MODEL_BPE, DLC_MODEL_UNIGRAM, DLC_MODEL_WORDPIECE } DlcTokenModelKind;

// What makes the tokens of one word.
typedef struct {
    int64_t kind;            // DlcTokenModelKind
    const DlcTrieNode *trie; // from text to token. For BPE, it may have only the single characters.
    int64_t trie_size;
    int64_t unknown, fuses_unknown;
    const int32_t *byte_tokens; // 256, for what the vocabulary lacks; or NULL
    DlcText prefix, suffix;     // that mark the pieces after a word's first, and its last

    const DlcMerge *merges;     // the first is made first
    const int32_t *merge_slots; // their numbers, or -1, from dlc_merge_hash on. The count is a power of two.
    int64_t merge_count, merge_slot_count;
    int64_t takes_whole_words; // that the vocabulary has, without merging

    const double *scores; // Unigram's, by token
    int64_t score_count;
    double unknown_score;

    int64_t most_word_characters; // WordPiece's
} DlcTokenModel;

// One that is found whole, before the text is split.
typedef struct {
    int32_t token;
    uint8_t is_special, is_normalized, is_single_word, takes_space_before, takes_space_after, unused[3];
} DlcAddedToken;

enum { DLC_FIRST_TEXT = -2, DLC_SECOND_TEXT = -3 };

// A row's form: special tokens, and the places of its texts.
typedef struct {
    const struct DlcRowItem {
        int32_t token, type_id;
    } *items;
    int64_t count;
} DlcRowForm;

typedef struct {
    const struct PatternCode *patterns; // see runtime/text/patterns.h. NULL unless a step has a pattern.
    const struct ChatCode *chat;        // see runtime/text/chat.h. NULL without a template.
    const struct TextCode *text_code;   // see runtime/generation/text.h. NULL unless the program generates with it.
    uint64_t hash;                      // of its files
    DlcTextSteps normalizers, splitters, decoders;
    DlcTokenModel model;
    DlcRowForm forms[2]; // for one text, and for a pair

    int64_t token_count;
    const char *spellings;
    const uint32_t *spelling_starts; // by token, and one more
    const DlcAddedToken *added;      // by rising token
    int64_t added_count;

    int64_t pad_token, bos_token, eos_token, unk_token, mask_token;
    const char *chat_template; // in Jinja; or NULL
    const char *chat_template_file;
} DlcTokenizer;

static inline DlcText dlc_token_spelling(const DlcTokenizer *tokenizer, int64_t token) {
    const uint32_t *start = &tokenizer->spelling_starts[token];
    return (DlcText){tokenizer->spellings + start[0], start[1] - start[0]};
}

// The arguments of a `tokenizer` or a `wordpiece` reader.
typedef struct {
    const DlcTokenizer *tokenizer;
    const char *messages; // the column that is taken instead of the reader's own, if a file has it; or NULL
    int64_t texts;        // 1 or 2. A column of the words' labels may follow theirs.
    int64_t packs, adds_special_tokens, has_words;
    int64_t start_token, end_token;
    const char *label_names; // each ends with a line break; or NULL
    // Only `generate` sets the rest.
    int64_t is_prompt;      // the row is to be continued
    int64_t is_chat_prompt; // a text is the user's turn in a conversation
    int64_t has_only_start; // the text is an encoder's, and is left out here
    const char *system_prompt;
} DlcTokenizing;
