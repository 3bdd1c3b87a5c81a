// Folders from before tokenizer.json: BERT's vocab.txt, and GPT-2's or RoBERTa's vocab.json and merges.txt. Their rules
// are those that transformers gives such files.
#include "common/base/file.h"
#include "common/macros.h"
#include "frontend/tokenizer/reading.h"

#include <stdlib.h>

static bool next_line(Span *rest, Span *line) {
    if (!span_next_item(rest, '\n', line) || (line->length == 0 && !rest->text))
        return false;
    line->length -= line->length > 0 && span_end(*line)[-1] == '\r';
    return true;
}

static const char *token_or(const json_t *config, const char *name, const char *otherwise) {
    const char *token = configured_token(member(config, name));
    return token ? token : otherwise;
}

// A special token and its id, as a post-processor lists them.
static json_t *describe_special(Reading *reading, json_t *vocabulary, const char *token) {
    if (!member(vocabulary, token))
        reading_fail(reading, "it has no token %s", describe_span(span_of(token)).text);
    return reading_keep(reading, json_pack("[sO]", token, member(vocabulary, token)));
}

static int compare_ids(const void *a, const void *b) {
    double x = json_number_value(member(*(json_t *const *)a, "id"));
    double y = json_number_value(member(*(json_t *const *)b, "id"));
    return (x > y) - (x < y);
}

// The special tokens come first, so that what the configuration says of one replaces that.
static json_t *describe_added(Reading *reading, json_t *vocabulary, const json_t *config, const char *const *specials,
                              int special_count) {
    json_t *added = reading_keep(reading, json_array()), *value = NULL;
    for (int i = 0; i < special_count; i++)
        if (member(vocabulary, specials[i]))
            json_array_append_new(added, json_pack("{sssbsb}", "content", specials[i], "special", true, "lstrip",
                                                   strcmp(specials[i], "<mask>") == 0));
    VEC(json_t *) numbered = {0};
    json_t *listed = member(config, "added_tokens_decoder");
    const char *key = NULL;
    json_object_foreach(listed, key, value) {
        json_object_set_new(value, "id", json_integer(strtoll(key, NULL, 10)));
        vec_push(reading->scratch, &numbered, value);
    }
    if (!listed && reading->files->added_tokens) {
        reading->file = reading_path_of(reading, "added_tokens.json");
        listed = reading_parse(reading, reading->files->added_tokens);
        reading->file = reading->files->path;
        json_object_foreach(listed, key, value) {
            vec_push(reading->scratch, &numbered,
                     reading_keep(reading, json_pack("{sssO}", "content", key, "id", value)));
        }
    }
    if (numbered.count > 1)
        qsort((void *)numbered.items, numbered.count, sizeof(json_t *), compare_ids);
    FOR_EACH (token, numbered)
        json_array_append(added, *token);
    return added;
}

json_t *describe_bert_files(Reading *reading, const json_t *config) {
    json_t *vocabulary = reading_keep(reading, json_object());
    int64_t count = 0;
    for (Span rest = span_of(reading->files->text), line; next_line(&rest, &line);)
        json_object_setn_new(vocabulary, line.text, line.length, json_integer(count++));
    const char *specials[] = {token_or(config, "unk_token", "[UNK]"), token_or(config, "cls_token", "[CLS]"),
                              token_or(config, "sep_token", "[SEP]"), token_or(config, "pad_token", "[PAD]"),
                              token_or(config, "mask_token", "[MASK]")};
    json_t *cls = describe_special(reading, vocabulary, specials[1]);
    json_t *sep = describe_special(reading, vocabulary, specials[2]);
    json_t *added = describe_added(reading, vocabulary, config, specials, COUNT_OF(specials));
    return reading_keep(
        reading, json_pack("{sO s{ss sO? sO? sO?} s{ss} s{ss sO sO} s{ss ss} s{ss sO ss ss si}}", "added_tokens", added,
                           "normalizer", "type", "BertNormalizer", "lowercase", member(config, "do_lower_case"),
                           "strip_accents", member(config, "strip_accents"), "handle_chinese_chars",
                           member(config, "tokenize_chinese_chars"), "pre_tokenizer", "type", "BertPreTokenizer",
                           "post_processor", "type", "BertProcessing", "cls", cls, "sep", sep, "decoder", "type",
                           "WordPiece", "prefix", "##", "model", "type", "WordPiece", "vocab", vocabulary, "unk_token",
                           specials[0], "continuing_subword_prefix", "##", "max_input_chars_per_word", 100));
}

// Other models have files of these names too, and other rules, so the configuration must not name one of those.
static bool is_roberta(Reading *reading, json_t *vocabulary, const json_t *config) {
    const char *class = json_string_value(member(config, "tokenizer_class"));
    if (!class)
        return member(vocabulary, "<s>") && member(vocabulary, "</s>") && member(vocabulary, "<mask>");
    bool is_gpt2 = has_prefix(class, "GPT2");
    if (!is_gpt2 && !has_prefix(class, "Roberta") && !has_prefix(class, "Bart"))
        reading_fail(reading, "the tokenizer_class %s is supported only through its tokenizer.json",
                     describe_span(span_of(class)).text);
    return !is_gpt2;
}

json_t *describe_gpt2_files(Reading *reading, json_t *vocabulary, const json_t *config) {
    if (!reading->files->merges)
        reading_fail(reading,
                     "it has no `model`, as a tokenizer.json has, and no merges.txt beside it, as a vocab.json has");
    if (read_truth(reading, config, "add_bos_token", false))
        reading_fail(reading, "add_bos_token is supported only through a tokenizer.json");
    json_t *merges = reading_keep(reading, json_array()), *processor = NULL;
    for (Span rest = span_of(reading->files->merges), line; next_line(&rest, &line);)
        if (line.length > 0 && !has_prefix(line.text, "#version"))
            json_array_append_new(merges, json_stringn(line.text, line.length));
    static const char *const specials[] = {"<|endoftext|>", "<s>", "</s>", "<unk>", "<pad>", "<mask>"};
    if (is_roberta(reading, vocabulary, config))
        processor = reading_keep(reading, json_pack("{ss sO sO}", "type", "RobertaProcessing", "cls",
                                                    describe_special(reading, vocabulary, "<s>"), "sep",
                                                    describe_special(reading, vocabulary, "</s>")));
    json_t *added = describe_added(reading, vocabulary, config, specials, processor ? COUNT_OF(specials) : 1);
    bool adds_space = read_truth(reading, config, "add_prefix_space", false);
    return reading_keep(reading,
                        json_pack("{sO s{ss sb} sO? s{ss} s{ss sO sO}}", "added_tokens", added, "pre_tokenizer", "type",
                                  "ByteLevel", "add_prefix_space", adds_space, "post_processor", processor, "decoder",
                                  "type", "ByteLevel", "model", "type", "BPE", "vocab", vocabulary, "merges", merges));
}
