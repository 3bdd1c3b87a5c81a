#include "common/base/file.h"
#include "common/macros.h"
#include "frontend/tokenizer/reading.h"
#include "support/text.h"

// ---- Added tokens. ----

// One that the model lacks takes the next id. `tokenizers` gives it that even if the file says otherwise.
static void read_added_tokens(Reading *reading, json_t *given) {
    reading->part = "added_tokens";
    size_t count = given ? json_array_size(need_list(reading, given, "it")) : 0;
    const json_t **by_token = NEW_ARRAY(reading->scratch, const json_t *, reading->spellings.count + count);
    for (size_t i = 0; i < count; i++) {
        const json_t *entry = json_array_get(given, i), *id = member(entry, "id");
        Span content = need_text(reading, member(entry, "content"), "each content");
        if (content.length == 0)
            continue;
        if (find_token(reading, content) == DLC_NO_TOKEN)
            add_token(reading, content, reading->spellings.count);
        int32_t token = find_token(reading, content);
        if (id && need_count(reading, id, "each id") != token)
            reading_fail(reading, "%s has the id %.0f, but its place in the vocabulary gives it %d",
                         describe_span(content).text, json_number_value(id), token);
        by_token[token] = entry;
    }
    DlcAddedToken *added = NEW_ARRAY(reading->arena, DlcAddedToken, count);
    reading->tokenizer->added = added;
    for (int32_t token = 0; token < reading->spellings.count; token++) {
        const json_t *entry = by_token[token];
        if (!entry)
            continue;
        bool is_special = read_truth(reading, entry, "special", false);
        added[reading->tokenizer->added_count++] =
            (DlcAddedToken){token,
                            is_special,
                            .is_normalized = read_truth(reading, entry, "normalized", !is_special),
                            .is_single_word = read_truth(reading, entry, "single_word", false),
                            .takes_space_before = read_truth(reading, entry, "lstrip", false),
                            .takes_space_after = read_truth(reading, entry, "rstrip", false)};
    }
}

static void keep_spellings(Reading *reading) {
    Text all = {.arena = reading->scratch};
    uint32_t *starts = NEW_ARRAY(reading->arena, uint32_t, reading->spellings.count + 1);
    for (int token = 0; token < reading->spellings.count; token++) {
        if (reading->spellings.items[token].length > 0)
            text_append(&all, reading->spellings.items[token].text, reading->spellings.items[token].length);
        starts[token + 1] = (uint32_t)all.length;
    }
    reading->tokenizer->token_count = reading->spellings.count;
    reading->tokenizer->spellings = keep_text(reading, (Span){text_string(&all), (int64_t)all.length}).text;
    reading->tokenizer->spelling_starts = starts;
}

// ---- Post-processors, which give the forms of rows. ----

typedef struct DlcRowItem RowItem;

static DlcRowForm keep_form(Reading *reading, const RowItem *items, int count) {
    return (DlcRowForm){arena_copy(reading->arena, items, count * sizeof *items), count};
}

#define FORM(reading, ...) keep_form(reading, (RowItem[]){__VA_ARGS__}, COUNT_OF(((RowItem[]){__VA_ARGS__})))

static int32_t need_id(Reading *reading, const json_t *id) {
    int32_t token = need_count(reading, id, "each special token's id");
    if (token >= reading->spellings.count)
        reading_fail(reading, "it has the id %d, but there are %d tokens", token, reading->spellings.count);
    return token;
}

static DlcRowForm read_template(Reading *reading, const json_t *processor, const char *name, int texts) {
    const int most_items = 64;
    const json_t *pieces = need_list(reading, member(processor, name), name);
    VEC(RowItem) items = {0};
    int uses[2] = {0};
    for (size_t i = 0; i < json_array_size(pieces) && items.count <= most_items; i++) {
        const json_t *text = member(json_array_get(pieces, i), "Sequence");
        const json_t *piece = text ? text : member(json_array_get(pieces, i), "SpecialToken");
        Span id = need_text(reading, member(piece, "id"), "the id of each Sequence or SpecialToken");
        int32_t type_id = need_count(reading, member(piece, "type_id"), "each type_id");
        if (text) {
            bool is_second = span_equal(id, span_of("B"));
            uses[is_second]++;
            vec_push(reading->scratch, &items, (RowItem){is_second ? DLC_SECOND_TEXT : DLC_FIRST_TEXT, type_id});
            continue;
        }
        const json_t *ids = member(member(member(processor, "special_tokens"), id.text), "ids");
        if (!json_is_array(ids))
            reading_fail(reading, "special_tokens has no ids for %s", describe_span(id).text);
        for (size_t j = 0; j < json_array_size(ids); j++)
            vec_push(reading->scratch, &items, (RowItem){need_id(reading, json_array_get(ids, j)), type_id});
    }
    if (uses[0] != 1 || uses[1] != texts - 1 || items.count > most_items)
        reading_fail(reading, "%s must have %s once, and at most %d tokens", name, texts == 1 ? "A" : "A and B",
                     most_items);
    return keep_form(reading, items.items, items.count);
}

static void read_post_processor(Reading *reading, const json_t *processor) {
    const char *type = enter_component(reading, processor, "post_processor");
    DlcRowForm *forms = reading->tokenizer->forms;
    if (strcmp(type, "Sequence") == 0) {
        const json_t *items = need_list(reading, member(processor, "processors"), "processors");
        for (size_t i = 0; i < json_array_size(items); i++)
            read_post_processor(reading, json_array_get(items, i));
    } else if (strcmp(type, "ByteLevel") == 0) {
        return; // it changes only the tokens' offsets
    } else if (forms[0].count) {
        reading_fail(reading, "it is not supported after another that adds tokens");
    } else if (strcmp(type, "TemplateProcessing") == 0) {
        forms[0] = read_template(reading, processor, "single", 1);
        forms[1] = read_template(reading, processor, "pair", 2);
    } else if (strcmp(type, "BertProcessing") == 0 || strcmp(type, "RobertaProcessing") == 0) {
        int32_t cls = need_id(reading, json_array_get(member(processor, "cls"), 1));
        int32_t sep = need_id(reading, json_array_get(member(processor, "sep"), 1));
        forms[0] = FORM(reading, {cls, 0}, {DLC_FIRST_TEXT, 0}, {sep, 0});
        if (strcmp(type, "BertProcessing") == 0)
            forms[1] = FORM(reading, {cls, 0}, {DLC_FIRST_TEXT, 0}, {sep, 0}, {DLC_SECOND_TEXT, 1}, {sep, 1});
        else
            forms[1] = FORM(reading, {cls, 0}, {DLC_FIRST_TEXT, 0}, {sep, 0}, {sep, 0}, {DLC_SECOND_TEXT, 0}, {sep, 0});
    } else {
        refuse_component(reading, "post_processor", type);
    }
}

static void read_forms(Reading *reading, const json_t *processor) {
    DlcRowForm *forms = reading->tokenizer->forms;
    if (processor)
        read_post_processor(reading, processor);
    if (forms[0].count)
        return;
    forms[0] = FORM(reading, {DLC_FIRST_TEXT, 0});
    forms[1] = FORM(reading, {DLC_FIRST_TEXT, 0}, {DLC_SECOND_TEXT, 1});
}

// ---- The files beside it. ----

static json_t *parse_beside(Reading *reading, const char *name, const char *text) {
    reading->file = reading_path_of(reading, name);
    json_t *value = text ? reading_parse(reading, text) : reading_keep(reading, json_object());
    reading->file = reading->files->path;
    return value;
}

// Where no file names it, transformers has a default for each class, which is one of `usual`.
static int64_t find_role(Reading *reading, const json_t *config, const char *role, const char *const *usual) {
    const char *named = configured_token(member(config, role));
    if (json_object_get(config, role))
        return named ? find_token(reading, span_of(named)) : DLC_NO_TOKEN;
    const DlcTokenizer *tokenizer = reading->tokenizer;
    for (; *usual; usual++)
        for (int64_t i = 0, token = find_token(reading, span_of(*usual)); i < tokenizer->added_count; i++)
            if (tokenizer->added[i].token == token)
                return token;
    return DLC_NO_TOKEN;
}

static void find_roles(Reading *reading, const json_t *config) {
    DlcTokenizer *tokenizer = reading->tokenizer;
    tokenizer->pad_token = find_role(reading, config, "pad_token", (const char *[]){"[PAD]", "<pad>", NULL});
    tokenizer->bos_token = find_role(reading, config, "bos_token", (const char *[]){"<s>", "<|endoftext|>", NULL});
    tokenizer->eos_token = find_role(reading, config, "eos_token", (const char *[]){"</s>", "<|endoftext|>", NULL});
    tokenizer->unk_token = find_role(reading, config, "unk_token", (const char *[]){"[UNK]", "<unk>", NULL});
    tokenizer->mask_token = find_role(reading, config, "mask_token", (const char *[]){"[MASK]", "<mask>", NULL});
}

// A configuration may list several templates, by name.
static void find_chat_template(Reading *reading, const json_t *config) {
    const json_t *given = member(config, "chat_template");
    const char *template = json_string_value(given);
    for (size_t i = 0; i < json_array_size(given); i++) {
        const char *name = json_string_value(member(json_array_get(given, i), "name"));
        if (name && strcmp(name, "default") == 0)
            template = json_string_value(member(json_array_get(given, i), "template"));
    }
    const char *own_file = reading->files->chat_template;
    if (own_file || template)
        reading->tokenizer->chat_template = keep_text(reading, span_of(own_file ? own_file : template)).text;
    reading->tokenizer->chat_template_file = own_file ? "chat_template.jinja" : "tokenizer_config.json";
}

static json_t *parse_description(Reading *reading, const json_t *config) {
    if (has_suffix(reading->files->path, ".txt"))
        return describe_bert_files(reading, config);
    json_t *root = reading_parse(reading, reading->files->text);
    return json_is_object(member(root, "model")) ? root : describe_gpt2_files(reading, root, config);
}

static void read_files(Reading *reading) {
    json_t *config = parse_beside(reading, "tokenizer_config.json", reading->files->config);
    json_object_update_missing(config,
                               parse_beside(reading, "special_tokens_map.json", reading->files->special_tokens));
    json_t *root = parse_description(reading, config);
    if (member(root, "normalizer"))
        read_normalizer(reading, member(root, "normalizer"));
    if (member(root, "pre_tokenizer"))
        read_pre_tokenizer(reading, member(root, "pre_tokenizer"));
    read_decoder(reading, member(root, "decoder"));
    read_model(reading, member(root, "model"));
    read_added_tokens(reading, member(root, "added_tokens"));
    read_forms(reading, member(root, "post_processor"));
    keep_spellings(reading);
    find_roles(reading, config);
    find_chat_template(reading, config);
    reading->tokenizer->normalizers = (DlcTextSteps){reading->normalizers.items, reading->normalizers.count};
    reading->tokenizer->splitters = (DlcTextSteps){reading->splitters.items, reading->splitters.count};
    reading->tokenizer->decoders = (DlcTextSteps){reading->decoders.items, reading->decoders.count};
}

static bool try_reading(Reading *reading) {
    if (setjmp(reading->on_error))
        return false;
    read_files(reading);
    return true;
}

DlcTokenizer *tokenizer_compile(Arena *arena, const TokenizerFiles *files, Error *error) {
    Reading reading = {.arena = arena,
                       .scratch = arena_create(),
                       .files = files,
                       .tokenizer = NEW(arena, DlcTokenizer),
                       .documents = json_array(),
                       .file = files->path,
                       .error = error};
    bool ok = try_reading(&reading);
    json_decref(reading.documents);
    arena_destroy(reading.scratch);
    return ok ? reading.tokenizer : NULL;
}
