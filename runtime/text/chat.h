// Conversations as text, through a tokenizer's chat template.
// Messages are a JSON list of {"role": ..., "content": ...}.
#pragma once

#include "runtime/text/buffer.h"

#include <jansson.h>

typedef struct Chat Chat;

typedef struct {
    Span text;
    int64_t *places; // where each of the assistant's turns starts in that, and where it ends
    int64_t place_count;
    int32_t end_token; // of the last of those turns, or DLC_NO_TOKEN
} ChatText;

typedef enum {
    CHAT_WHOLE,
    CHAT_WITH_TURNS, // also finds the places
    CHAT_PROMPT,     // ends with the start of the assistant's next turn
} ChatForm;

// Only the tables of a tokenizer that has a template refer to these, so no other links them.
typedef struct ChatCode {
    Chat *(*open)(const DlcTokenizer *tokenizer, Error *error); // NULL on failure
    void (*close)(Chat *chat);
    // The result lasts until the next call.
    bool (*render)(Chat *chat, json_t *messages, ChatForm form, ChatText *result, Error *error);
} ChatCode;

extern const ChatCode dlc_chat_code;
