#include "codegen/describe_tokenizer.h"

static const void *describe_bytes_of(Tables *tables, const void *items, int64_t count, size_t item_bytes) {
    return items && count > 0 ? table_bytes(tables, items, count * item_bytes) : NULL;
}

#define DESCRIBE_ARRAY(tables, items, count) ((items) = describe_bytes_of(tables, items, count, sizeof *(items)))

static void describe_text(Tables *tables, DlcText *text) {
    DESCRIBE_ARRAY(tables, text->text, text->length);
}

// Gives whether any has a pattern.
static bool describe_steps(Tables *tables, DlcTextSteps *steps) {
    DlcTextStep items[DLC_MAX_TEXT_STEPS];
    bool has_pattern = false;
    for (int64_t i = 0; i < steps->count; i++) {
        items[i] = steps->items[i];
        describe_text(tables, &items[i].wanted);
        describe_text(tables, &items[i].content);
        describe_text(tables, &items[i].table);
        has_pattern |= items[i].matching == DLC_MATCH_PATTERN;
    }
    steps->items = table_add(tables, items, steps->count * sizeof *items);
    return has_pattern;
}

static void describe_model(Tables *tables, DlcTokenModel *model) {
    DESCRIBE_ARRAY(tables, model->trie, model->trie_size);
    DESCRIBE_ARRAY(tables, model->byte_tokens, 256);
    DESCRIBE_ARRAY(tables, model->merges, model->merge_count);
    DESCRIBE_ARRAY(tables, model->merge_slots, model->merge_slot_count);
    DESCRIBE_ARRAY(tables, model->scores, model->score_count);
    describe_text(tables, &model->prefix);
    describe_text(tables, &model->suffix);
}

const DlcTokenizer *describe_tokenizer_tables(Tables *tables, const DlcTokenizer *given, bool generates) {
    DlcTokenizer tokenizer = *given;
    bool has_pattern = describe_steps(tables, &tokenizer.normalizers);
    has_pattern |= describe_steps(tables, &tokenizer.splitters);
    has_pattern |= describe_steps(tables, &tokenizer.decoders);
    tokenizer.patterns = has_pattern ? table_symbol(tables, "dlc_pattern_code") : NULL;
    tokenizer.chat = given->chat_template ? table_symbol(tables, "dlc_chat_code") : NULL;
    tokenizer.text_code = generates ? table_symbol(tables, "dlc_text_code") : NULL;
    describe_model(tables, &tokenizer.model);
    for (int i = 0; i < 2; i++)
        DESCRIBE_ARRAY(tables, tokenizer.forms[i].items, given->forms[i].count);
    DESCRIBE_ARRAY(tables, tokenizer.spellings, given->spelling_starts[given->token_count] + 1);
    DESCRIBE_ARRAY(tables, tokenizer.spelling_starts, given->token_count + 1);
    DESCRIBE_ARRAY(tables, tokenizer.added, given->added_count);
    tokenizer.chat_template = table_string(tables, given->chat_template);
    tokenizer.chat_template_file = table_string(tables, given->chat_template_file);
    return table_add(tables, &tokenizer, sizeof tokenizer);
}
