// Text and tokens that grow at their ends. Each starts as all zeros, and its items are for free().
#pragma once

#include "common/abi/tokenizer.h"
#include "common/bytes/bytes.h"
#include "common/bytes/span.h"

typedef struct {
    char *text;
    int64_t length, capacity;
} TextBuffer;

static inline bool buffer_reserve(TextBuffer *buffer, int64_t more, Error *error) {
    return RESERVE(buffer->text, buffer->capacity, buffer->length + more + 1, error);
}

// The text must not lie in the buffer.
static inline bool buffer_add(TextBuffer *buffer, Span text, Error *error) {
    if (!buffer_reserve(buffer, text.length, error))
        return false;
    if (text.length > 0)
        memcpy(buffer->text + buffer->length, text.text, text.length);
    buffer->length += text.length;
    return true;
}

static inline Span buffer_span(const TextBuffer *buffer) {
    return (Span){buffer->text ? buffer->text : "", buffer->length};
}

typedef struct {
    int32_t *items;
    int64_t count, capacity;
} Tokens;

static inline bool tokens_add(Tokens *tokens, int32_t token, Error *error) {
    if (!RESERVE(tokens->items, tokens->capacity, tokens->count + 1, error))
        return false;
    tokens->items[tokens->count++] = token;
    return true;
}

static inline Span span_of_text(DlcText text) {
    return (Span){text.text ? text.text : "", text.length};
}
