#include "runtime/images/codecs/codec.h"

#include "common/macros.h"

enum { FIRST_FETCH_BYTES = 2048 }; // enough for most headers

bool extent_ends_with(Extent file, Span ending) {
    char last[8];
    Error ignored;
    return file.size >= ending.length && extent_read(file, file.size - ending.length, last, ending.length, &ignored) &&
           span_equal((Span){last, ending.length}, ending);
}

void refuse_cut_image(Extent file, Error *error) {
    error_format(error, "the image is cut short, after %jd bytes", file.size);
}

int64_t byte_stream_fetch(ByteStream *stream, Error *error) {
    int64_t count =
        MIN(stream->offset ? (int64_t)sizeof stream->buffer : FIRST_FETCH_BYTES, stream->file.size - stream->offset);
    if (count <= 0) {
        refuse_cut_image(stream->file, error);
        return 0;
    }
    if (!extent_read(stream->file, stream->offset, stream->buffer, count, error))
        return 0;
    stream->offset += count;
    return count;
}
