#include "runtime/data/formats/parquet/buffer.h"

#include "common/macros.h"

#include <stdlib.h>

bool buffer_resize(Buffer *buffer, int64_t size, Error *error) {
    if (size > buffer->capacity || !buffer->bytes) {
        int64_t capacity = MAX(size, buffer->capacity + buffer->capacity / 2);
        char *bytes = realloc(buffer->bytes, capacity + BUFFER_SLACK_BYTES);
        if (!bytes)
            return FAIL(error, "out of memory: %s are needed", describe_bytes(capacity).text);
        *buffer = (Buffer){bytes, .capacity = capacity};
    }
    buffer->size = size;
    return true;
}

void buffer_drop(Buffer *buffer, int64_t count) {
    buffer->size -= count;
    if (buffer->size > 0)
        memmove(buffer->bytes, buffer->bytes + count, buffer->size);
}
