// The assistant's turns are found by rendering the messages again with marks around its words. If the marks change
// nothing else, they show where those words went, whatever the template is.
#include "runtime/text/chat.h"

#include "runtime/text/characters.h"
#include "runtime/text/chat/template.h"

#include <stdlib.h>

enum { MARK_BYTES = 3, MARK_CHOICES = 32 };

struct Chat {
    const DlcTokenizer *tokenizer;
    Template *template;
    json_t *variables;
    TextBuffer text, marked, content;
    char mark[MARK_BYTES];
    int64_t *places, place_capacity;
};

static void close_chat(Chat *chat) {
    template_free(chat->template);
    json_decref(chat->variables);
    free(chat->text.text);
    free(chat->marked.text);
    free(chat->content.text);
    free(chat->places);
    free(chat);
}

static json_t *spell(const DlcTokenizer *tokenizer, int64_t token) {
    if (token == DLC_NO_TOKEN)
        return NULL;
    DlcText spelling = dlc_token_spelling(tokenizer, token);
    return json_stringn(spelling.text, spelling.length);
}

static Chat *open_chat(const DlcTokenizer *tokenizer, Error *error) {
    Chat *chat = allocate(1, sizeof *chat, error);
    if (!chat)
        return NULL;
    chat->tokenizer = tokenizer;
    chat->variables =
        json_pack("{sn sn so* so* so* so*}", "tools", "documents", "bos_token", spell(tokenizer, tokenizer->bos_token),
                  "eos_token", spell(tokenizer, tokenizer->eos_token), "pad_token",
                  spell(tokenizer, tokenizer->pad_token), "unk_token", spell(tokenizer, tokenizer->unk_token));
    if ((chat->template = template_parse(tokenizer->chat_template, error)))
        return chat;
    error_format_prefix(error, "the chat template of %s cannot be used: ", tokenizer->chat_template_file);
    close_chat(chat);
    return NULL;
}

static bool check_messages(const json_t *messages, Error *error) {
    if (json_array_size(messages) == 0)
        return FAIL(error, "a conversation must be a list with at least one message");
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        if (!json_is_string(json_object_get(message, "role")) ||
            !(json_is_string(json_object_get(message, "content")) || json_object_get(message, "tool_calls")))
            return FAIL(error, "message %zu must have a \"role\" and a \"content\", and both must be texts", i + 1);
    }
    return true;
}

static bool run_template(Chat *chat, json_t *messages, bool is_prompt, TextBuffer *text, Error *error) {
    text->length = 0;
    if (json_object_set(chat->variables, "messages", messages) != 0 ||
        json_object_set(chat->variables, "add_generation_prompt", json_boolean(is_prompt)) != 0)
        return FAIL_OUT_OF_MEMORY(error);
    return template_render(chat->template, chat->variables, text, error) ||
           FAIL_WITHIN(error, "the chat template of %s, ", chat->tokenizer->chat_template_file);
}

// ---- The assistant's turns. ----

static bool is_assistants(const json_t *message) {
    return strcmp(json_string_value(json_object_get(message, "role")), "assistant") == 0;
}

// One of the noncharacters from U+FDD0 on that the text does not have.
static void choose_mark(Chat *chat) {
    Span text = buffer_span(&chat->text);
    memcpy(chat->mark, "\xEF\xB7\x90", MARK_BYTES);
    for (int i = 1; i < MARK_CHOICES && memmem(text.text, text.length, chat->mark, MARK_BYTES); i++)
        chat->mark[MARK_BYTES - 1]++;
}

// For json_decref, or NULL. Where a template trims the content, the marks must go inside the white space.
static json_t *mark_message(Chat *chat, json_t *message, bool goes_inside, Error *error) {
    const json_t *given = json_object_get(message, "content");
    Span whole = {json_is_string(given) ? json_string_value(given) : "", (int64_t)json_string_length(given)};
    Span inner = goes_inside ? trim_end(trim_start(whole)) : whole, mark = {chat->mark, MARK_BYTES};
    const Span parts[] = {span_between(whole.text, inner.text), mark, inner, mark,
                          span_between(span_end(inner), span_end(whole))};
    chat->content.length = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (!buffer_add(&chat->content, parts[i], error))
            return NULL;
    json_t *marked = json_copy(message);
    json_object_set_new(marked, "content", json_stringn(chat->content.text, chat->content.length));
    return marked;
}

static bool render_marked(Chat *chat, const json_t *messages, bool goes_inside, Error *error) {
    json_t *marked = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i);
        message = is_assistants(message) ? mark_message(chat, message, goes_inside, error) : json_incref(message);
        ok = json_array_append_new(marked, message) == 0 || FAIL_OUT_OF_MEMORY(error);
    }
    ok = ok && run_template(chat, marked, false, &chat->marked, error);
    json_decref(marked);
    return ok;
}

// Gives whether the marked text is the plain one with just so many marks.
static bool locate_marks(Chat *chat, int64_t count) {
    Span rest = buffer_span(&chat->marked), text = buffer_span(&chat->text);
    int64_t place = 0;
    for (int64_t i = 0; i < count; i++) {
        const char *mark = memmem(rest.text, rest.length, chat->mark, MARK_BYTES);
        if (!mark || !span_starts_with(span_from(text, place), span_between(rest.text, mark)))
            return false;
        chat->places[i] = place += mark - rest.text;
        rest = span_between(mark + MARK_BYTES, span_end(rest));
    }
    return span_equal(rest, span_from(text, place));
}

// Takes in the added token that follows the content, if one does.
static int32_t extend_turn(const Chat *chat, int64_t *end) {
    Span text = buffer_span(&chat->text), rest = trim_start(span_from(text, *end));
    int32_t found = DLC_NO_TOKEN;
    for (int64_t i = 0, longest = 0; i < chat->tokenizer->added_count; i++) {
        Span spelling = span_of_text(dlc_token_spelling(chat->tokenizer, chat->tokenizer->added[i].token));
        if (spelling.length > longest && span_starts_with(rest, spelling)) {
            longest = spelling.length;
            found = chat->tokenizer->added[i].token;
            *end = rest.text - text.text + longest;
        }
    }
    return found;
}

static bool find_turns(Chat *chat, const json_t *messages, ChatText *result, Error *error) {
    int64_t count = 0;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        if (json_array_size(json_object_get(message, "tool_calls")) > 0)
            return FAIL(error, "message %zu has tool_calls, which cannot be trained on; write them into its content",
                        i + 1);
        count += is_assistants(message) ? 2 : 0;
    }
    if (!RESERVE(chat->places, chat->place_capacity, count, error))
        return false;
    choose_mark(chat);
    bool is_found = count == 0;
    for (int goes_inside = 0; !is_found && goes_inside < 2; goes_inside++) {
        if (!render_marked(chat, messages, goes_inside, error))
            return false;
        is_found = locate_marks(chat, count);
    }
    if (!is_found)
        return FAIL(error, "the chat template of %s rewrites the assistant's turns, so the loss cannot be put on them",
                    chat->tokenizer->chat_template_file);
    for (int64_t i = 1; i < count; i += 2)
        result->end_token = extend_turn(chat, &chat->places[i]);
    result->places = chat->places;
    result->place_count = count;
    return true;
}

static bool render_chat(Chat *chat, json_t *messages, ChatForm form, ChatText *result, Error *error) {
    if (!check_messages(messages, error) || !run_template(chat, messages, form == CHAT_PROMPT, &chat->text, error))
        return false;
    *result = (ChatText){buffer_span(&chat->text), .end_token = DLC_NO_TOKEN};
    return form != CHAT_WITH_TURNS || find_turns(chat, messages, result, error);
}

const ChatCode dlc_chat_code = {open_chat, close_chat, render_chat};
