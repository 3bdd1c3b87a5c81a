// Normalizers, pre-tokenizers and decoders, each as one or more of the runtime's simpler steps.
#include "common/bytes/bytes.h"
#include "common/macros.h"
#include "frontend/tokenizer/reading.h"

#include <utf8proc.h>

static const char GPT2_PATTERN[] = "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

static bool is(const char *type, const char *name) {
    return strcmp(type, name) == 0;
}

void add_step(Reading *reading, StepList *steps, DlcTextStep step) {
    if (steps->count == DLC_MAX_TEXT_STEPS)
        reading_fail(reading, "there are more steps than the limit of %d", DLC_MAX_TEXT_STEPS);
    vec_push(reading->arena, steps, step);
}

static DlcText fixed_text(const char *text) {
    return (DlcText){text, (int64_t)strlen(text)};
}

static DlcText read_text(Reading *reading, const json_t *component, const char *name) {
    return keep_text(reading, need_text(reading, member(component, name), name));
}

static DlcText read_character(Reading *reading, const json_t *component, const char *name) {
    DlcText text = read_text(reading, component, name);
    if (text.length == 0 || utf8proc_iterate((const uint8_t *)text.text, text.length, &(int32_t){0}) != text.length)
        reading_fail(reading, "%s must be one character", name);
    return text;
}

static int read_choice(Reading *reading, const json_t *value, const char *name, const char *const *choices) {
    Span chosen = need_text(reading, value, name);
    for (int i = 0; choices[i]; i++)
        if (span_equal(chosen, span_of(choices[i])))
            return i;
    reading_fail(reading, "the %s %s is not supported", name, describe_span(chosen).text);
}

static DlcTextStep read_search(Reading *reading, const json_t *component, DlcTextStepKind kind) {
    const json_t *pattern = member(component, "pattern"), *regex = member(pattern, "Regex");
    Span wanted = need_text(reading, regex ? regex : member(pattern, "String"), "the pattern's String or Regex");
    if (regex || wanted.length == 0)
        return (DlcTextStep){kind, DLC_MATCH_PATTERN, .wanted = translate_pattern(reading, wanted)};
    return (DlcTextStep){kind, DLC_MATCH_TEXT, .wanted = keep_text(reading, wanted)};
}

static DlcTextStep read_replacement(Reading *reading, const json_t *component) {
    DlcTextStep step = read_search(reading, component, DLC_STEP_REPLACE);
    step.content = read_text(reading, component, "content");
    return step;
}

static void read_sequence(Reading *reading, const json_t *component, const char *name,
                          void (*read)(Reading *, const json_t *)) {
    const json_t *items = need_list(reading, member(component, name), name);
    for (size_t i = 0; i < json_array_size(items); i++)
        read(reading, json_array_get(items, i));
}

typedef enum { PREPEND_ALWAYS, PREPEND_FIRST, PREPEND_NEVER } Prepending;

static Prepending read_prepending(Reading *reading, const json_t *metaspace) {
    static const char *const schemes[] = {"always", "first", "never", NULL};
    const json_t *scheme = member(metaspace, "prepend_scheme");
    if (!read_truth(reading, metaspace, "add_prefix_space", true))
        return PREPEND_NEVER;
    return scheme ? (Prepending)read_choice(reading, scheme, "prepend_scheme", schemes) : PREPEND_ALWAYS;
}

// ---- Normalizers. ----

static Span decode_base64(Reading *reading, Span text) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *bytes = arena_alloc(reading->arena, text.length + 1), *put = bytes;
    uint32_t bits = 0;
    for (int64_t i = 0, bit_count = 0; i < text.length && text.text[i] != '='; i++) {
        const char *digit = memchr(digits, text.text[i], sizeof digits - 1);
        if (!digit)
            reading_fail(reading, "its precompiled_charsmap is not base64");
        bits = bits << 6 | (uint32_t)(digit - digits);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            *put++ = (char)(bits >> bit_count);
        }
    }
    return span_between(bytes, put);
}

// The size of the trie, the trie, and the replacements.
static DlcTextStep read_precompiled(Reading *reading, const json_t *component) {
    const char *name = "precompiled_charsmap";
    Span bytes = decode_base64(reading, need_text(reading, member(component, name), name));
    int64_t size = bytes.length < 4 ? 0 : (int64_t)load_little(bytes.text, 4);
    if (size < 4 || size % 4 || size >= bytes.length - 4)
        reading_fail(reading, "its %s is damaged or cut short", name);
    Span texts = span_between(bytes.text + 4 + size, span_end(bytes));
    if (span_utf8_length(texts) < texts.length || span_end(texts)[-1])
        reading_fail(reading, "its %s is damaged or cut short", name);
    return (DlcTextStep){DLC_STEP_PRECOMPILED, .content = {texts.text, texts.length}, .table = {bytes.text + 4, size}};
}

static void add_normalizer_if(Reading *reading, bool is_wanted, DlcTextStepKind kind) {
    if (is_wanted)
        add_step(reading, &reading->normalizers, (DlcTextStep){.kind = kind});
}

static void read_bert_normalizer(Reading *reading, const json_t *component) {
    bool lowercase = read_truth(reading, component, "lowercase", true);
    bool strips_accents = read_truth(reading, component, "strip_accents", lowercase);
    add_normalizer_if(reading, read_truth(reading, component, "clean_text", true), DLC_STEP_CLEAN);
    add_normalizer_if(reading, read_truth(reading, component, "handle_chinese_chars", true), DLC_STEP_SPACE_CHINESE);
    add_normalizer_if(reading, strips_accents, DLC_STEP_NFD);
    add_normalizer_if(reading, strips_accents, DLC_STEP_DROP_NONSPACING);
    add_normalizer_if(reading, lowercase, DLC_STEP_LOWERCASE);
}

void read_normalizer(Reading *reading, const json_t *component) {
    static const char *const plain[] = {[DLC_STEP_NFC] = "NFC",
                                        [DLC_STEP_NFD] = "NFD",
                                        [DLC_STEP_NFKC] = "NFKC",
                                        [DLC_STEP_NFKD] = "NFKD",
                                        [DLC_STEP_LOWERCASE] = "Lowercase",
                                        [DLC_STEP_DROP_MARKS] = "StripAccents",
                                        [DLC_STEP_CLEAN_NMT] = "Nmt"};
    const char *type = enter_component(reading, component, "normalizer");
    StepList *steps = &reading->normalizers;
    int kind = 0;
    while (kind < COUNT_OF(plain) && !(plain[kind] && is(type, plain[kind])))
        kind++;
    if (kind < COUNT_OF(plain)) {
        add_step(reading, steps, (DlcTextStep){.kind = kind});
    } else if (is(type, "Sequence")) {
        read_sequence(reading, component, "normalizers", read_normalizer);
    } else if (is(type, "BertNormalizer")) {
        read_bert_normalizer(reading, component);
    } else if (is(type, "Strip")) {
        add_normalizer_if(reading, read_truth(reading, component, "strip_left", true), DLC_STEP_TRIM_START);
        add_normalizer_if(reading, read_truth(reading, component, "strip_right", true), DLC_STEP_TRIM_END);
    } else if (is(type, "Prepend")) {
        add_step(reading, steps, (DlcTextStep){DLC_STEP_PREPEND, .content = read_text(reading, component, "prepend")});
    } else if (is(type, "Replace")) {
        add_step(reading, steps, read_replacement(reading, component));
    } else if (is(type, "Precompiled")) {
        add_step(reading, steps, read_precompiled(reading, component));
    } else {
        refuse_component(reading, "normalizer", type);
    }
}

// ---- Pre-tokenizers. ----

static void add_split(Reading *reading, DlcMatching matching, DlcText wanted, DlcSplitting splitting) {
    add_step(reading, &reading->splitters,
             (DlcTextStep){DLC_STEP_SPLIT, matching, .option = splitting, .wanted = wanted});
}

static void add_split_at(Reading *reading, DlcMatching characters, DlcSplitting splitting) {
    add_split(reading, characters, (DlcText){0}, splitting);
}

static DlcSplitting read_behavior(Reading *reading, const json_t *component) {
    static const char *const names[] = {"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous", 0};
    const json_t *behavior = member(component, "behavior");
    return behavior ? (DlcSplitting)read_choice(reading, behavior, "behavior", names) : DLC_SPLIT_ISOLATED;
}

static void read_byte_level(Reading *reading, const json_t *component) {
    if (read_truth(reading, component, "add_prefix_space", true))
        add_step(reading, &reading->splitters, (DlcTextStep){DLC_STEP_START_WITH, .content = fixed_text(" ")});
    if (read_truth(reading, component, "use_regex", true))
        add_split(reading, DLC_MATCH_PATTERN, translate_pattern(reading, span_of(GPT2_PATTERN)), DLC_SPLIT_ISOLATED);
    add_step(reading, &reading->splitters, (DlcTextStep){.kind = DLC_STEP_SPELL_BYTES});
}

static void read_metaspace(Reading *reading, const json_t *component) {
    DlcText mark = read_character(reading, component, "replacement");
    Prepending prepending = read_prepending(reading, component);
    add_step(reading, &reading->splitters, (DlcTextStep){DLC_STEP_REPLACE_SPACES, .content = mark});
    if (prepending != PREPEND_NEVER)
        add_step(reading, &reading->splitters,
                 (DlcTextStep){DLC_STEP_START_WITH, .option = prepending == PREPEND_FIRST, .content = mark});
    if (read_truth(reading, component, "split", true))
        add_split(reading, DLC_MATCH_TEXT, mark, DLC_SPLIT_WITH_NEXT);
}

void read_pre_tokenizer(Reading *reading, const json_t *component) {
    const char *type = enter_component(reading, component, "pre_tokenizer");
    if (is(type, "Sequence")) {
        read_sequence(reading, component, "pretokenizers", read_pre_tokenizer);
    } else if (is(type, "ByteLevel")) {
        read_byte_level(reading, component);
    } else if (is(type, "Metaspace")) {
        read_metaspace(reading, component);
    } else if (is(type, "Split")) {
        DlcTextStep step = read_search(reading, component, DLC_STEP_SPLIT);
        step.option = read_behavior(reading, component);
        step.inverts = read_truth(reading, component, "invert", false);
        add_step(reading, &reading->splitters, step);
    } else if (is(type, "WhitespaceSplit")) {
        add_split_at(reading, DLC_MATCH_SPACE, DLC_SPLIT_REMOVED);
    } else if (is(type, "Whitespace") || is(type, "BertPreTokenizer")) {
        add_split_at(reading, DLC_MATCH_SPACE, DLC_SPLIT_REMOVED);
        add_split_at(reading, is(type, "Whitespace") ? DLC_MATCH_WORDS : DLC_MATCH_PUNCTUATION, DLC_SPLIT_ISOLATED);
    } else if (is(type, "Punctuation")) {
        add_split_at(reading, DLC_MATCH_PUNCTUATION, read_behavior(reading, component));
    } else if (is(type, "Digits")) {
        bool singly = read_truth(reading, component, "individual_digits", false);
        add_split_at(reading, DLC_MATCH_DIGIT, singly ? DLC_SPLIT_ISOLATED : DLC_SPLIT_CONTIGUOUS);
    } else if (is(type, "CharDelimiterSplit")) {
        add_split(reading, DLC_MATCH_TEXT, read_character(reading, component, "delimiter"), DLC_SPLIT_REMOVED);
    } else {
        refuse_component(reading, "pre_tokenizer", type);
    }
}

// ---- Decoders. ----

static void read_wordpiece_decoder(Reading *reading, const json_t *component) {
    static const char *const tidyings[][2] = {{" .", "."},   {" ?", "?"},     {" !", "!"},    {" ,", ","},
                                              {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},  {" do not", " don't"},
                                              {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
    add_step(reading, &reading->decoders,
             (DlcTextStep){DLC_STEP_JOIN_WORDS, .content = read_text(reading, component, "prefix")});
    for (int i = 0; read_truth(reading, component, "cleanup", true) && i < COUNT_OF(tidyings); i++)
        add_step(reading, &reading->decoders,
                 (DlcTextStep){DLC_STEP_REPLACE, .wanted = fixed_text(tidyings[i][0]),
                               .content = fixed_text(tidyings[i][1])});
}

// The runtime has one token at a time. Once bytes have been read or tokens fused, only stripping can be done that way.
static void read_decoder_step(Reading *reading, const json_t *component) {
    const char *type = enter_component(reading, component, "decoder");
    StepList *steps = &reading->decoders;
    if (is(type, "Sequence")) {
        read_sequence(reading, component, "decoders", read_decoder_step);
    } else if (is(type, "Fuse")) {
        reading->decoding = DECODING_FUSED;
    } else if (is(type, "Strip") && (reading->decoding == DECODING_TOKENS || reading->decoding == DECODING_FUSED)) {
        if (need_count(reading, member(component, "stop"), "stop") > 0)
            reading_fail(reading, "a stop other than 0 is not supported");
        add_step(reading, steps,
                 (DlcTextStep){reading->decoding == DECODING_FUSED ? DLC_STEP_STRIP_TEXT : DLC_STEP_STRIP,
                               .option = need_count(reading, member(component, "start"), "start"),
                               .content = read_character(reading, component, "content")});
        reading->decoding = reading->decoding == DECODING_FUSED ? DECODING_DONE : DECODING_TOKENS;
    } else if (reading->decoding != DECODING_TOKENS) {
        reading_fail(reading, "it is not supported after ByteLevel, ByteFallback or Fuse");
    } else if (is(type, "ByteLevel")) {
        add_step(reading, steps, (DlcTextStep){.kind = DLC_STEP_READ_BYTES});
        reading->decoding = DECODING_FUSED;
    } else if (is(type, "ByteFallback")) {
        add_step(reading, steps, (DlcTextStep){.kind = DLC_STEP_READ_BYTE_TOKENS});
        reading->decoding = DECODING_BYTES;
    } else if (is(type, "Replace")) {
        add_step(reading, steps, read_replacement(reading, component));
    } else if (is(type, "Metaspace")) {
        add_step(reading, steps,
                 (DlcTextStep){DLC_STEP_RESTORE_SPACES, .option = read_prepending(reading, component) != PREPEND_NEVER,
                               .content = read_character(reading, component, "replacement")});
    } else if (is(type, "WordPiece")) {
        read_wordpiece_decoder(reading, component);
    } else {
        refuse_component(reading, "decoder", type);
    }
}

void read_decoder(Reading *reading, const json_t *component) {
    if (component)
        read_decoder_step(reading, component);
    else
        add_step(reading, &reading->decoders, (DlcTextStep){.kind = DLC_STEP_JOIN_WORDS});
}
