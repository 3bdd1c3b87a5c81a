#include "common/bytes/window.h"

#include "common/base/tensor.h"
#include "common/bytes/bounds.h"
#include "common/macros.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 128 << 10, FRAMING_BYTES = 16, MAX_CAPACITY = DATA_MAX_RECORD_BYTES + FRAMING_BYTES };

bool window_open(Window *window, Extent file, Error *error) {
    *window = (Window){.file = file, .capacity = MIN(FIRST_CAPACITY, file.size)};
    if (!(window->buffer = allocate(window->capacity + WINDOW_SLACK_BYTES, 1, error)))
        return false;
    window_seek(window, 0);
    return true;
}

void window_close(Window *window) {
    free(window->buffer);
}

void window_seek(Window *window, int64_t offset) {
    window->at = window->end = window->buffer;
    window->end_offset = offset;
    *window->end = '\n';
}

bool window_extend(Window *window, Error *error) {
    int64_t kept = window->end - window->at;
    if (kept == MAX_CAPACITY)
        return FAIL(error, "the row is longer than the limit of %s", describe_bytes(DATA_MAX_RECORD_BYTES).text);
    if (kept == window->capacity) {
        int64_t capacity = 2 * kept >= DATA_MAX_RECORD_BYTES ? MAX_CAPACITY : 2 * kept;
        char *grown = realloc(window->buffer, capacity + WINDOW_SLACK_BYTES);
        if (!grown)
            return FAIL_OUT_OF_MEMORY(error);
        window->at = window->buffer = grown;
        window->capacity = capacity;
    }
    memmove(window->buffer, window->at, kept);
    int64_t count = MIN(window->capacity - kept, window->file.size - window->end_offset);
    window->at = window->buffer;
    window->end = window->buffer + kept + count;
    window->end_offset += count;
    *window->end = '\n';
    return extent_read(window->file, window->end_offset - count, window->buffer + kept, count, error);
}
