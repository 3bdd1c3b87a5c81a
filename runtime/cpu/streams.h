// The arrays that a contraction's epilogue goes through. Asked for while the sums are computed, they are there in time.
#pragma once

#include "runtime/cpu/product.h"

typedef struct {
    const char *start;
    int64_t element_bytes, matrix_bytes, row_bytes;
    bool is_written;
} Stream;

typedef struct {
    Stream items[CPU_MOST_STREAMS];
    int count;
} Streams;

// An array that is updated in place is described twice, and listed once.
static inline Streams locate_streams(const Product *product) {
    Streams streams = {0};
    for (int64_t i = 0; i < product->kernel->stream_count; i++) {
        const CpuStream *given = &product->kernel->streams[i];
        int64_t bytes = given->element_bytes;
        const char *array = product->arguments[given->argument];
        const char *start = array + dlc_poly(&given->offset, product->sizes) * bytes;
        int place = 0;
        while (place < streams.count && streams.items[place].start != start)
            place++;
        if (place == streams.count)
            streams.items[streams.count++] =
                (Stream){start, bytes, .matrix_bytes = dlc_size(given->matrix_stride, product->sizes) * bytes,
                         .row_bytes = dlc_size(given->row_stride, product->sizes) * bytes};
        streams.items[place].is_written |= given->is_written != 0;
    }
    return streams;
}

// Other threads may have read the same memory a launch ago, and a store would wait for their caches to give it up.
static inline void prefetch_to_write(const char *address) {
#if defined(__x86_64__)
    __asm__("prefetchw (%0)" : : "r"(address)); // which the compiler leaves out for the oldest processors' sake
#else
    __builtin_prefetch(address, 1);
#endif
}

static inline void prefetch_streams(const Streams *streams, int64_t matrix, int64_t first_row, int64_t rows,
                                    int64_t first_column, int64_t columns) {
    for (const Stream *stream = streams->items; stream < streams->items + streams->count; stream++)
        for (int64_t column = first_column; column < first_column + columns; column += LINE_FLOATS) {
            const char *line = stream->start + matrix * stream->matrix_bytes + first_row * stream->row_bytes +
                               column * stream->element_bytes;
            if (stream->is_written)
                for (int64_t row = 0; row < rows; row++)
                    prefetch_to_write(line + row * stream->row_bytes);
            else
                for (int64_t row = 0; row < rows; row++)
                    __builtin_prefetch(line + row * stream->row_bytes, 0, 2);
        }
}
