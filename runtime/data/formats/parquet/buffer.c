#include "runtime/data/formats/parquet/buffer.h"

#include "common/macros.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

// A page of images is tens of megabytes, and is used once. Faulting that in 4 KiB at a time costs more than reading it.
static void ask_for_huge_pages(char *bytes, int64_t size) {
    int64_t skipped = (int64_t)(-(uintptr_t)bytes % HUGE_PAGE_BYTES);
    if (size - skipped >= HUGE_PAGE_BYTES)
        madvise(bytes + skipped, (size - skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
}

bool buffer_resize(Buffer *buffer, int64_t size, Error *error) {
    if (size > buffer->capacity || !buffer->bytes) {
        int64_t capacity = MAX(size, buffer->capacity + buffer->capacity / 2);
        char *bytes = realloc(buffer->bytes, capacity + BUFFER_SLACK_BYTES);
        if (!bytes)
            return FAIL_AS(error, ERROR_OUT_OF_MEMORY, "out of memory: %s are needed", describe_bytes(capacity).text);
        ask_for_huge_pages(bytes, capacity);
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
