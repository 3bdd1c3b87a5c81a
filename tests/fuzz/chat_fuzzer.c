// The input is a chat template, which renders a conversation in each form.
#include "runtime/text/chat.h"
#include "tests/fuzz/harness.h"

#include <stdlib.h>

static const char MESSAGES[] = "[{\"role\": \"system\", \"content\": \"\"}, {\"role\": \"user\", \"content\": \"Hi\"},"
                               " {\"role\": \"assistant\", \"content\": \" n\u00E9 \", \"x\": [1, 2.5, null, {}]}]";

static bool render(Chat *chat, json_t *messages, ChatForm form, Error *error) {
    ChatText result;
    if (!dlc_chat_code.render(chat, messages, form, &result, error))
        return false;
    for (int64_t i = 0; i < result.place_count; i++)
        if (result.places[i] < 0 || result.places[i] > result.text.length)
            abort();
    if (span_utf8_length(result.text) < result.text.length)
        abort();
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    Error error = {0};
    Span given = {(const char *)bytes, (int64_t)size}; // the compiler embeds only UTF-8
    char *template = allocate_text(&error, "%.*s", (int)span_utf8_length(given), given.text);
    DlcTokenizer tokenizer = {.token_count = 1,
                              .spellings = "</s>",
                              .spelling_starts = (const uint32_t[]){0, 4},
                              .added = &(DlcAddedToken){0},
                              .added_count = 1,
                              .chat_template = template,
                              .chat_template_file = "input"};
    json_t *messages = json_loads(MESSAGES, 0, NULL);
    Chat *chat = dlc_chat_code.open(&tokenizer, &error);
    fuzz_report(chat && render(chat, messages, CHAT_PROMPT, &error) && render(chat, messages, CHAT_WITH_TURNS, &error),
                &error);
    if (chat)
        dlc_chat_code.close(chat);
    json_decref(messages);
    free(template);
    return FUZZ_DONE;
}
