#include "runtime/data/formats/parquet/buffer.h"

#include "common/macros.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { PAGE_BYTES = 4 << 10, HUGE_PAGE_BYTES = 2 << 20, LEAST_POPULATED_BYTES = 128 << 10 };

// For the whole pages of that size within the bytes. The kernel is free to refuse.
static void advise(char *bytes, int64_t size, int64_t page_bytes, int advice) {
    int64_t skipped = (int64_t)(-(uintptr_t)bytes % page_bytes);
    if (size - skipped >= page_bytes)
        madvise(bytes + skipped, (size - skipped) / page_bytes * page_bytes, advice);
}

bool buffer_resize(Buffer *buffer, int64_t size, Error *error) {
    if (size > buffer->capacity || !buffer->bytes) {
        int64_t capacity = MAX(size, buffer->capacity + buffer->capacity / 2);
        char *bytes = realloc(buffer->bytes, capacity + BUFFER_SLACK_BYTES);
        if (!bytes)
            return FAIL_AS(error, ERROR_OUT_OF_MEMORY, "out of memory: %s are needed", describe_bytes(capacity).text);
        // A dictionary or a page of images is filled once. Faulting that in page by page costs more than reading it.
        advise(bytes, capacity, HUGE_PAGE_BYTES, MADV_HUGEPAGE);
        if (size >= LEAST_POPULATED_BYTES)
            advise(bytes, size, PAGE_BYTES, MADV_POPULATE_WRITE);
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
