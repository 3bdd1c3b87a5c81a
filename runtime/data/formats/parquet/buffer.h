// Bytes that grow, for pages and for what is decoded from them.
#pragma once

#include "common/base/error.h"
#include "common/bytes/span.h"

// After a buffer's end there are this many bytes that may be read and written, so that decoders move whole words.
enum { BUFFER_SLACK_BYTES = 64 };

// Starts as all zeros. `bytes` is for free().
typedef struct {
    char *bytes;
    int64_t size, capacity;
} Buffer;

// Keeps what fits, and leaves the rest unset.
bool buffer_resize(Buffer *buffer, int64_t size, Error *error);

static inline Span buffer_span(const Buffer *buffer) {
    return (Span){buffer->bytes, buffer->size};
}

// Takes bytes off the start.
void buffer_drop(Buffer *buffer, int64_t count);
