#include "frontend/readers/tokenizer_reader.h"

#include "common/base/file.h"
#include "frontend/readers/reader_members.h"
#include "frontend/tokenizer/tokenizer.h"

#include <string.h>
#include <xxhash.h>

// Leaves the text NULL if there is no such file. False after reporting an error.
static bool read_beside(Sources *sources, const char *path, const char *name, const char **text, Location at) {
    TextFile file;
    const char *problem = sources_read_beside(sources, path, name, &file);
    if (problem)
        report(SEVERITY_ERROR, at, "cannot read %s: %s", file.path, problem);
    *text = file.text;
    return !problem;
}

const DlcTokenizer *tokenizer_load(Sources *sources, const char *path, Location at) {
    const TextFile *file = sources_load_text(sources, path, at);
    if (!file)
        return NULL;
    path = file->path;
    DlcTokenizer *tokenizer = map_get_text(&sources->tokenizers, path);
    if (tokenizer)
        return tokenizer;
    TokenizerFiles files = {.path = path, .text = file->text};
    if (!read_beside(sources, path, "tokenizer_config.json", &files.config, at) ||
        !read_beside(sources, path, "special_tokens_map.json", &files.special_tokens, at) ||
        !read_beside(sources, path, "added_tokens.json", &files.added_tokens, at) ||
        !read_beside(sources, path, "chat_template.jinja", &files.chat_template, at) ||
        (has_suffix(path, "vocab.json") && !read_beside(sources, path, "merges.txt", &files.merges, at)))
        return NULL;
    Error error;
    tokenizer = tokenizer_compile(sources->names.arena, &files, &error);
    if (!tokenizer) {
        report(SEVERITY_ERROR, at, "%s", error.message);
        return NULL;
    }
    const char *texts[] = {files.text,           files.merges,       files.config,
                           files.special_tokens, files.added_tokens, files.chat_template};
    for (int i = 0; i < COUNT_OF(texts); i++)
        if (texts[i])
            tokenizer->hash = XXH3_64bits_withSeed(texts[i], strlen(texts[i]), tokenizer->hash);
    *map_slot_text(sources->names.arena, &sources->tokenizers, path) = tokenizer;
    return tokenizer;
}

static int64_t token_member(Evaluator *ev, const Instance *instance, const char *name) {
    Value token = instance_member(ev, instance, name);
    return token.kind == VALUE_NONE ? DLC_NO_TOKEN : expect_int_in(ev, (Argument){token, name}, 0, INT32_MAX);
}

static const char *join_label_names(Evaluator *ev, Value names) {
    Text lines = {.arena = ev->arena};
    for (int i = 0; names.kind == VALUE_LIST && i < names.list->count; i++)
        text_printf(&lines, "%s\n", expect_string(ev, (Argument){names.list->items[i], "each of label_names"}));
    return lines.length ? eval_intern(ev, text_string(&lines)) : NULL;
}

static void check_input(Evaluator *ev, const DlcReader *reader, const Declaration *input) {
    const DlcTokenizing *settings = &reader->tokens;
    int64_t least =
        settings->adds_special_tokens ? settings->tokenizer->forms[settings->texts - 1].count : settings->texts;
    least += settings->start_token != DLC_NO_TOKEN;
    bool has_type = input->type == TYPE_I32 || (input->type == TYPE_BOOL && reader->part == DLC_TOKEN_MASK);
    if (!has_type || input->shape.rank != 2 || dim_at(input->shape.dims[1], 1) < least)
        eval_fail(ev, "tokenizer gives i32[batch, tokens], with at least %jd token%s, not %s%s", least,
                  least == 1 ? "" : "s", type_name(input->type), shape_text(ev->arena, &input->shape));
}

DlcReader describe_tokenizer(Evaluator *ev, const Instance *instance, const Declaration *input) {
    static const char *const parts[] = {[DLC_TOKEN_IDS] = "ids",
                                        [DLC_TOKEN_SEGMENTS] = "type_ids",
                                        [DLC_TOKEN_MASK] = "mask",
                                        [DLC_TOKEN_LABELS] = "labels",
                                        [DLC_TOKEN_WORDS] = "word_ids"};
    DlcReader reader = {0};
    while (reader.part < DLC_TOKEN_WORDS &&
           strcmp(parts[reader.part], instance_member(ev, instance, "part").string) != 0)
        reader.part++;
    reader_add_columns(ev, &reader, instance_member(ev, instance, "text"));
    reader_add_columns(ev, &reader, instance_member(ev, instance, "text_pair"));
    Value messages = instance_member(ev, instance, "messages");
    reader.tokens = (DlcTokenizing){
        tokenizer_load(ev->sources, instance_member(ev, instance, "_path").string, ev->graph->origin.at),
        .messages = messages.kind == VALUE_NONE ? NULL : eval_intern(ev, messages.string),
        .texts = reader.column_count,
        .packs = instance_member(ev, instance, "pack").integer,
        .adds_special_tokens = instance_member(ev, instance, "add_special_tokens").integer,
        .has_words = instance_member(ev, instance, "is_split_into_words").integer,
        .start_token = token_member(ev, instance, "start_token"),
        .end_token = token_member(ev, instance, "end_token"),
        .label_names = join_label_names(ev, instance_member(ev, instance, "label_names"))};
    if (!reader.tokens.tokenizer)
        eval_abandon(ev);
    int64_t pad_token = reader.tokens.tokenizer->pad_token;
    if (reader.part == DLC_TOKEN_IDS && pad_token != DLC_NO_TOKEN)
        reader.pad_token = reader.padding = pad_token;
    if (reader.part == DLC_TOKEN_WORDS)
        reader.pad_token = reader.padding = DLC_NO_WORD;
    if (reader.part == DLC_TOKEN_LABELS) {
        reader.pad_token = reader.padding = DLC_IGNORED_LABEL;
        reader_add_columns(ev, &reader, instance_member(ev, instance, "word_labels"));
    }
    check_input(ev, &reader, input);
    return reader;
}
