#include "runtime/data/formats/parquet/codecs.h"

#include "common/macros.h"
#include "runtime/data/formats/parquet/schema.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

// ---- Snappy. Its own library is in C++, whose runtime an executable would then need. ----

enum { SNAPPY_LITERAL, SNAPPY_NEAR_COPY, SNAPPY_COPY, SNAPPY_FAR_COPY }; // the low bits of a tag
enum { SNAPPY_LONGEST_SHORT_LITERAL = 60, STEP_BYTES = 16 };

static uint32_t load_low_bytes(const uint8_t *at, int count) {
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return word & (uint32_t)((UINT64_C(1) << 8 * count) - 1);
}

// Repeats earlier output, which may overlap what is written. It writes up to a step too many.
static void copy_back(char *put, int64_t distance, int64_t length) {
    const char *end = put + length;
    for (; distance < STEP_BYTES && put < end; put += distance, distance *= 2) { // each move doubles the pattern
        char step[STEP_BYTES];
        memcpy(step, put - distance, STEP_BYTES);
        memcpy(put, step, STEP_BYTES);
    }
    for (; put < end; put += STEP_BYTES)
        memcpy(put, put - distance, STEP_BYTES);
}

static bool expand_snappy(Span packed, char *target, int64_t size) {
    uint64_t declared;
    if (!take_varint(&packed, &declared) || declared != (uint64_t)size)
        return false;
    const uint8_t *at = (const uint8_t *)packed.text, *end = at + packed.length;
    char *put = target, *put_end = target + size;
    while (at < end) {
        int tag = *at++, kind = tag & 3;
        int64_t length = (tag >> 2) + 1;
        if (kind == SNAPPY_LITERAL) {
            if (length > SNAPPY_LONGEST_SHORT_LITERAL) {
                int length_bytes = (int)length - SNAPPY_LONGEST_SHORT_LITERAL;
                length = (int64_t)load_low_bytes(at, length_bytes) + 1;
                at += length_bytes;
            }
            if (length > end - at || length > put_end - put)
                return false;
            if (length <= STEP_BYTES)
                memcpy(put, at, STEP_BYTES);
            else
                memcpy(put, at, length);
            at += length;
        } else {
            int distance_bytes = 1 << (kind - 1);
            int64_t distance = load_low_bytes(at, distance_bytes) | (kind == SNAPPY_NEAR_COPY ? tag >> 5 << 8 : 0);
            length = kind == SNAPPY_NEAR_COPY ? (tag >> 2 & 7) + 4 : length;
            at += distance_bytes;
            if (distance == 0 || distance > put - target || length > put_end - put)
                return false;
            copy_back(put, distance, length);
        }
        put += length;
    }
    return at == end && put == put_end;
}

// ---- gzip, in one member or several ----

static bool expand_gzip(Span packed, char *target, int64_t size) {
    enum { GZIP_OR_ZLIB_HEADER = 32 };
    z_stream stream = {.next_in = (const uint8_t *)packed.text,
                       .avail_in = packed.length,
                       .next_out = (uint8_t *)target,
                       .avail_out = size};
    if (inflateInit2(&stream, MAX_WBITS + GZIP_OR_ZLIB_HEADER) != Z_OK)
        return false;
    int status = inflate(&stream, Z_FINISH);
    while (status == Z_STREAM_END && stream.avail_in > 0 && inflateReset(&stream) == Z_OK)
        status = inflate(&stream, Z_FINISH);
    inflateEnd(&stream);
    return status == Z_STREAM_END && stream.avail_out == 0;
}

// ---- Zstandard ----

// Debian's libzstd also reads the formats from before 2016, which are older than Parquet's use of it and would add 90
// KB to every executable. Defining their entry points here keeps them out. Expanding a frame starts with the first, and
// goes no further once that has refused it.
static void refuse_old_frame(UNUSED const void *frame, UNUSED size_t size, size_t *packed, unsigned long long *bound) {
    *packed = (size_t)-1;
    *bound = ZSTD_CONTENTSIZE_ERROR;
}

#define STAND_IN(name) __attribute__((weak, alias("refuse_old_frame"))) __typeof__(refuse_old_frame)(name);
#define OLD_FORMAT(version)                                                                                            \
    STAND_IN(ZSTD##version##_findFrameSizeInfoLegacy)                                                                  \
    STAND_IN(ZSTD##version##_getFrameParams)                                                                           \
    STAND_IN(ZSTD##version##_createDCtx)                                                                               \
    STAND_IN(ZSTD##version##_decompress_usingDict)                                                                     \
    STAND_IN(ZSTD##version##_freeDCtx)                                                                                 \
    STAND_IN(ZBUFF##version##_createDCtx)                                                                              \
    STAND_IN(ZBUFF##version##_decompressInitDictionary)                                                                \
    STAND_IN(ZBUFF##version##_decompressContinue)                                                                      \
    STAND_IN(ZBUFF##version##_freeDCtx)
OLD_FORMAT(v05)
OLD_FORMAT(v06)
OLD_FORMAT(v07)

bool codec_check(int64_t codec, Error *error) {
    const char *name;
    switch (codec) {
    case CODEC_NONE:
    case CODEC_SNAPPY:
    case CODEC_GZIP:
    case CODEC_ZSTD: return true;
    case CODEC_BROTLI: name = "Brotli"; break;
    case CODEC_LZO: name = "LZO"; break;
    case CODEC_LZ4:
    case CODEC_LZ4_RAW: name = "LZ4"; break;
    default: name = "an unknown method";
    }
    return FAIL(error, "it is compressed with %s; save the file with Snappy, zstd or gzip", name);
}

bool codec_expand(Codecs *codecs, int64_t codec, Span packed, char *target, int64_t size, Error *error) {
    if (codec == CODEC_ZSTD && !codecs->zstd && !(codecs->zstd = ZSTD_createDCtx()))
        return FAIL_OUT_OF_MEMORY(error);
    bool ok;
    if (codec == CODEC_SNAPPY)
        ok = expand_snappy(packed, target, size);
    else if (codec == CODEC_GZIP)
        ok = expand_gzip(packed, target, size);
    else
        ok = ZSTD_decompressDCtx(codecs->zstd, target, size, packed.text, packed.length) == (size_t)size;
    return ok || DAMAGED(error, "a page cannot be decompressed");
}

void codecs_free(Codecs *codecs) {
    ZSTD_freeDCtx(codecs->zstd);
}
