#include "runtime/data/compression/expand.h"

#include "common/base/tensor.h"
#include "common/bytes/bounds.h"
#include "common/macros.h"

#include <string.h>
#include <zlib.h>

enum { CHUNK_BYTES = 32 << 10, HEAD_BYTES = 1024, GZIP_HEADER = 16 };

typedef struct {
    z_stream stream;
    Extent packed;
    int64_t fetched;
    uint8_t input[CHUNK_BYTES];
} Inflater;

bool check_expansion(int64_t packed, int64_t expanded, const DataOptions *options, Error *error) {
    int64_t ratio = options->max_expansion ? options->max_expansion : DATA_EXPANSION_RATIO;
    if ((expanded - DATA_EXPANSION_ALLOWANCE) / ratio <= packed)
        return true;
    return FAIL(error, "%s of it expand to %s, over the limit of %jd times; if that is meant, raise --max-expansion",
                describe_bytes(packed).text, describe_bytes(expanded).text, ratio);
}

// Leaves no input available only at the end.
static bool fetch_input(Inflater *inflater, Error *error) {
    if (inflater->stream.avail_in > 0)
        return true;
    int64_t count = MIN(CHUNK_BYTES, inflater->packed.size - inflater->fetched);
    inflater->stream.next_in = inflater->input;
    inflater->stream.avail_in = count;
    inflater->fetched += count;
    return extent_read(inflater->packed, inflater->fetched - count, inflater->input, count, error);
}

static bool inflate_member(Inflater *inflater, Store *plain, const DataOptions *options, Error *error) {
    z_stream *stream = &inflater->stream;
    uint8_t output[CHUNK_BYTES];
    for (int status = Z_OK; status != Z_STREAM_END;) {
        if (!fetch_input(inflater, error))
            return false;
        stream->next_out = output;
        stream->avail_out = sizeof output;
        status = inflate(stream, Z_NO_FLUSH);
        if (status == Z_BUF_ERROR)
            return FAIL(error, "the compressed data is cut short");
        if (status != Z_OK && status != Z_STREAM_END)
            return FAIL(error, "the compressed data is damaged (%s)", stream->msg ? stream->msg : zError(status));
        if (!store_append(plain, output, (int64_t)sizeof output - stream->avail_out, error) ||
            !check_expansion(inflater->fetched - stream->avail_in, store_size(plain), options, error))
            return false;
    }
    return true;
}

// Tape-style tools pad a gzip file with zeros.
static bool skip_padding(Inflater *inflater, Error *error) {
    for (z_stream *stream = &inflater->stream; fetch_input(inflater, error); stream->next_in++, stream->avail_in--)
        if (stream->avail_in == 0 || *stream->next_in != 0)
            return true;
    return false;
}

static bool inflate_all(Inflater *inflater, Packing packing, Store *plain, const DataOptions *options, Error *error) {
    do {
        if (!inflate_member(inflater, plain, options, error) || !skip_padding(inflater, error))
            return false;
    } while (packing != PACKING_DEFLATE && inflater->stream.avail_in > 0 && inflateReset(&inflater->stream) == Z_OK);
    return store_seal(plain, error);
}

Store *expand_extent(Extent packed, Packing packing, const DataOptions *options, Error *error) {
    static const int window_bits[] = {
        [PACKING_DEFLATE] = -MAX_WBITS, [PACKING_GZIP] = MAX_WBITS + GZIP_HEADER, [PACKING_ZLIB] = MAX_WBITS};
    Inflater inflater = {.packed = packed};
    if (inflateInit2(&inflater.stream, window_bits[packing]) != Z_OK) {
        error_out_of_memory(error);
        return NULL;
    }
    Store *plain = store_new(&options->files, error);
    bool ok = plain && inflate_all(&inflater, packing, plain, options, error);
    inflateEnd(&inflater.stream);
    if (ok)
        return plain;
    store_release(plain);
    return NULL;
}

// Text may start with zlib's two bytes, as "x^2" does, so the rest of the head must inflate too.
static bool is_zlib(uint8_t *head, int64_t count) {
    z_stream stream = {.next_in = head, .avail_in = count};
    if (count < 2 || (head[0] & 0x0F) != Z_DEFLATED || inflateInit(&stream) != Z_OK)
        return false;
    uint8_t output[CHUNK_BYTES];
    int status = Z_OK;
    while (status == Z_OK) {
        stream.next_out = output;
        stream.avail_out = sizeof output;
        status = inflate(&stream, Z_NO_FLUSH);
    }
    inflateEnd(&stream);
    return status == Z_STREAM_END || (status == Z_BUF_ERROR && count == HEAD_BYTES);
}

Store *open_expanded(const char *path, const DataOptions *options, Error *error) {
    Store *file = store_open(path, &options->files, error);
    uint8_t head[HEAD_BYTES];
    int64_t count = file ? MIN(store_size(file), HEAD_BYTES) : 0;
    if (!file || !store_read(file, 0, head, count, error)) {
        store_release(file);
        return NULL;
    }
    bool is_gzip = count >= 3 && memcmp(head, "\x1F\x8B\x08", 3) == 0;
    if (!is_gzip && !is_zlib(head, count))
        return file;
    Store *plain = expand_extent(store_extent(file), is_gzip ? PACKING_GZIP : PACKING_ZLIB, options, error);
    store_release(file);
    if (!plain)
        error_format_prefix(error, "%s: ", path);
    return plain;
}
