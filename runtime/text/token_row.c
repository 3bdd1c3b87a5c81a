#include "runtime/text/token_row.h"

#include "common/macros.h"
#include "runtime/text/chat.h"
#include "runtime/text/encoder.h"

#include <stdlib.h>

struct RowMaker {
    const DlcTokenizing *settings;
    DlcTokenPart part;
    int64_t width;
    TextEncoder *encoder;
    Chat *chat; // opened for the first conversation
    Tokens texts[2];
    Tokens of_words[2]; // for each of those tokens: its word's number if that is the part, or else its label
    int32_t word_counts[2];
    TextBuffer word;
    TokenRow row;
};

RowMaker *row_maker_open(const DlcReader *reader, int64_t width, Error *error) {
    RowMaker *maker = allocate(1, sizeof *maker, error);
    if (!maker)
        return NULL;
    *maker = (RowMaker){&reader->tokens, (DlcTokenPart)reader->part, .width = width};
    if ((maker->encoder = text_encoder_open(reader->tokens.tokenizer, error)))
        return maker;
    free(maker);
    return NULL;
}

void row_maker_close(RowMaker *maker) {
    if (!maker)
        return;
    text_encoder_close(maker->encoder);
    if (maker->chat)
        maker->settings->tokenizer->chat->close(maker->chat);
    free(maker->texts[0].items);
    free(maker->texts[1].items);
    free(maker->of_words[0].items);
    free(maker->of_words[1].items);
    free(maker->word.text);
    free(maker->row.values.items);
    free(maker);
}

void row_begin(RowMaker *maker) {
    for (int which = 0; which < 2; which++)
        maker->texts[which].count = maker->of_words[which].count = maker->word_counts[which] = 0;
    maker->row.values.count = 0;
}

// How a pair is cut depends on which text is longer, so both are read whole.
bool row_add_text(RowMaker *maker, int which, Span text, Error *error) {
    int64_t enough = maker->settings->texts == 1 ? maker->width : INT64_MAX;
    return text_encode(maker->encoder, text, enough, &maker->texts[which], error);
}

static bool is_byte_level(const DlcTokenizer *tokenizer) {
    for (int64_t i = 0; i < tokenizer->splitters.count; i++)
        if (tokenizer->splitters.items[i].kind == DLC_STEP_SPELL_BYTES)
            return true;
    return false;
}

// A byte-level vocabulary knows a word by the space before it, which transformers' `add_prefix_space` puts back.
bool row_add_word(RowMaker *maker, int which, Span word, int32_t label, Error *error) {
    bool lacks_space = word.length > 0 && *word.text != ' ' && is_byte_level(maker->settings->tokenizer);
    maker->word.length = 0;
    if (!buffer_add(&maker->word, span_of(lacks_space ? " " : ""), error) || !buffer_add(&maker->word, word, error) ||
        !row_add_text(maker, which, buffer_span(&maker->word), error))
        return false;
    int32_t number = maker->word_counts[which]++;
    for (; maker->of_words[which].count < maker->texts[which].count; label = DLC_IGNORED_LABEL)
        if (!tokens_add(&maker->of_words[which], maker->part == DLC_TOKEN_WORDS ? number : label, error))
            return false;
    return true;
}

// Where the part is the words' numbers, the label is that number.
static bool add_position(RowMaker *maker, int32_t token, int32_t type_id, int32_t label, Error *error) {
    const int32_t by_part[] = {[DLC_TOKEN_IDS] = token,
                               [DLC_TOKEN_SEGMENTS] = type_id,
                               [DLC_TOKEN_MASK] = 1,
                               [DLC_TOKEN_LABELS] = label,
                               [DLC_TOKEN_WORDS] = MAX(label, DLC_NO_WORD)};
    return tokens_add(&maker->row.values, by_part[maker->part], error);
}

static bool add_special(RowMaker *maker, int64_t token, int32_t type_id, Error *error) {
    int32_t label = maker->settings->has_words ? DLC_IGNORED_LABEL : (int32_t)token;
    return token == DLC_NO_TOKEN || add_position(maker, (int32_t)token, type_id, label, error);
}

static bool add_text(RowMaker *maker, int which, int32_t type_id, Error *error) {
    const Tokens *text = &maker->texts[which], *labels = maker->settings->has_words ? &maker->of_words[which] : text;
    for (int64_t i = 0; i < text->count; i++)
        if (!add_position(maker, text->items[i], type_id, labels->items[i], error))
            return false;
    return true;
}

// As the strategy `longest_first` does: the longer text loses tokens, until both must.
static bool cut_texts(Tokens texts[2], int64_t room) {
    if (texts[0].count + texts[1].count <= room)
        return false;
    bool first_is_longer = texts[0].count > texts[1].count;
    Tokens *longer = &texts[first_is_longer ? 0 : 1], *shorter = &texts[first_is_longer ? 1 : 0];
    shorter->count = MIN(shorter->count, room / 2);
    longer->count = room - shorter->count;
    return true;
}

// A prompt is to be continued, so it lacks what would close it.
const TokenRow *row_finish(RowMaker *maker, Error *error) {
    const DlcTokenizing *settings = maker->settings;
    DlcRowForm form = settings->tokenizer->forms[settings->texts - 1];
    while (settings->is_prompt && form.items[form.count - 1].token >= 0)
        form.count--;
    int64_t room = maker->width - (settings->adds_special_tokens ? form.count - settings->texts : 0) -
                   (settings->start_token != DLC_NO_TOKEN);
    maker->row.is_cut = cut_texts(maker->texts, room);
    bool ok = settings->start_token == DLC_NO_TOKEN ||
              add_position(maker, (int32_t)settings->start_token, 0, DLC_IGNORED_LABEL, error);
    for (const struct DlcRowItem *item = form.items; ok && item < form.items + form.count; item++)
        if (item->token < 0)
            ok = add_text(maker, item->token == DLC_SECOND_TEXT, item->type_id, error);
        else if (settings->adds_special_tokens)
            ok = add_special(maker, item->token, item->type_id, error);
    // A text that fills the row may not have ended, and a model must not learn that it has.
    if (ok && !settings->is_prompt && maker->row.values.count < maker->width)
        ok = add_special(maker, settings->end_token, 0, error);
    return ok ? &maker->row : NULL;
}

// ---- Conversations. ----

static bool render(RowMaker *maker, json_t *messages, ChatForm form, ChatText *text, Error *error) {
    const DlcTokenizer *tokenizer = maker->settings->tokenizer;
    if (!tokenizer->chat)
        return FAIL(error, "the tokenizer has no chat format: there is no chat_template.jinja beside it, and no "
                           "chat_template in its tokenizer_config.json");
    return (maker->chat || (maker->chat = tokenizer->chat->open(tokenizer, error))) &&
           tokenizer->chat->render(maker->chat, messages, form, text, error);
}

// The template gives all the special tokens.
const TokenRow *row_of_chat(RowMaker *maker, json_t *messages, Error *error) {
    ChatForm form = maker->part == DLC_TOKEN_LABELS ? CHAT_WITH_TURNS : CHAT_WHOLE;
    ChatText chat;
    Tokens *tokens = &maker->texts[0];
    row_begin(maker);
    if (!render(maker, messages, maker->settings->is_prompt ? CHAT_PROMPT : form, &chat, error) ||
        !text_encode_with_places(maker->encoder, chat.text, maker->width, tokens, chat.places, chat.place_count, error))
        return NULL;
    maker->row.is_cut = cut_texts(maker->texts, maker->width);
    for (int64_t i = 0, passed = 0; i < tokens->count; i++) {
        while (passed < chat.place_count && chat.places[passed] <= i)
            passed++;
        if (!add_position(maker, tokens->items[i], 0, passed % 2 ? tokens->items[i] : DLC_IGNORED_LABEL, error))
            return NULL;
    }
    return &maker->row;
}

bool messages_add(json_t *messages, const char *role, Span content, Error *error) {
    int64_t valid = span_utf8_length(content);
    if (valid < content.length)
        return FAIL(error, "the text is not UTF-8 at %s", describe_span(span_from(content, valid)).text);
    json_t *message = json_pack("{ss ss%}", "role", role, "content", content.text, (size_t)content.length);
    return json_array_append_new(messages, message) == 0 || FAIL_OUT_OF_MEMORY(error);
}

bool row_maker_find_turn_end(RowMaker *maker, int32_t *token, Error *error) {
    json_t *messages = json_array();
    ChatText chat = {.end_token = DLC_NO_TOKEN};
    bool ok = messages_add(messages, "user", span_of("Hello"), error) &&
              messages_add(messages, "assistant", span_of("Hello"), error) &&
              render(maker, messages, CHAT_WITH_TURNS, &chat, error);
    json_decref(messages);
    *token = chat.end_token;
    return ok;
}
