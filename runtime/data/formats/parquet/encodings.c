#include "runtime/data/formats/parquet/encodings.h"

#include "common/macros.h"
#include "runtime/data/compression/expand.h"

#include <stdlib.h>

enum { MAX_DELTA_BLOCK = 1 << 24, LENGTH_BYTES = sizeof(uint32_t) };

static bool refuse_values(Error *error) {
    return DAMAGED(error, "a page's values cannot be decoded");
}

// The `width` bits from a position on. It reads up to 9 bytes.
static uint64_t bits_at(const char *bytes, int64_t bit, int width) {
    uint64_t word;
    memcpy(&word, bytes + (bit >> 3), sizeof word);
    word >>= bit & 7;
    if (width + (bit & 7) > 64)
        word |= (uint64_t)(uint8_t)bytes[(bit >> 3) + 8] << (64 - (bit & 7));
    return width == 64 ? word : word & ((UINT64_C(1) << width) - 1);
}

// A series of integers as differences. Each block has its least difference, and parts that are packed with their own
// widths. Sums wrap around, as the writer's differences did.
typedef struct {
    Span rest;
    uint64_t block_values, parts;
    uint64_t last;
    int64_t width;
    char *put, *end;
} Deltas;

static void put_integer(Deltas *deltas, uint64_t value) {
    if (deltas->width == 4)
        memcpy(deltas->put, &value, 4);
    else
        memcpy(deltas->put, &value, 8);
    deltas->put += deltas->width;
    deltas->last = value;
}

static bool decode_delta_block(Deltas *shared) {
    Deltas deltas = *shared; // a copy can stay in registers
    int64_t least, part_values = (int64_t)(deltas.block_values / deltas.parts);
    Span rest = deltas.rest, widths, packed;
    if (!take_zigzag(&rest, &least) || !take_bytes(&rest, deltas.parts, &widths))
        return false;
    for (int64_t part = 0; part < widths.length && deltas.put < deltas.end; part++) {
        int width = (uint8_t)widths.text[part];
        int64_t count = MIN(part_values, (deltas.end - deltas.put) / deltas.width);
        if (width > 64 || !take_bytes(&rest, MIN(part_values * width / 8, rest.length), &packed) ||
            count * width > 8 * packed.length)
            return false;
        for (int64_t i = 0; i < count; i++)
            put_integer(&deltas, deltas.last + (uint64_t)least + bits_at(packed.text, i * width, width));
    }
    deltas.rest = rest;
    *shared = deltas;
    return true;
}

// Takes one series off `rest`, as integers of 4 or 8 bytes.
static bool decode_deltas(const EncodedPage *page, Span *rest, int64_t width, Buffer *integers, Error *error) {
    Deltas deltas = {.rest = *rest, .width = width};
    uint64_t count;
    int64_t first;
    if (!take_varint(&deltas.rest, &deltas.block_values) || !take_varint(&deltas.rest, &deltas.parts) ||
        !take_varint(&deltas.rest, &count) || !take_zigzag(&deltas.rest, &first) ||
        count > (uint64_t)page->most_values || deltas.block_values > MAX_DELTA_BLOCK || deltas.parts == 0 ||
        deltas.parts > deltas.block_values || deltas.block_values % (8 * deltas.parts) != 0)
        return refuse_values(error);
    int64_t size = (int64_t)count * width;
    if (!check_expansion(page->bytes.length, size, page->options, error) || !buffer_resize(integers, size, error))
        return false;
    deltas.put = integers->bytes;
    deltas.end = integers->bytes + size;
    if (count > 0)
        put_integer(&deltas, (uint64_t)first);
    while (deltas.put < deltas.end)
        if (!decode_delta_block(&deltas))
            return refuse_values(error);
    *rest = deltas.rest;
    return true;
}

// Each string is a prefix of the one before it, if there are `prefixes`, and then bytes of its own from `rest`.
static bool join_strings(const EncodedPage *page, const Buffer *prefixes, const Buffer *suffixes, Span rest,
                         Buffer *plain, Error *error) {
    const uint32_t *prefix_lengths = (const uint32_t *)prefixes->bytes,
                   *own_lengths = (const uint32_t *)suffixes->bytes;
    bool is_fixed = page->type->physical == PHYSICAL_FIXED_BYTES;
    int64_t previous = 0, previous_length = 0;
    if (!buffer_resize(plain, 0, error))
        return false;
    for (int64_t i = 0; i < suffixes->size / LENGTH_BYTES; i++) {
        int64_t shared = prefix_lengths ? prefix_lengths[i] : 0, length = shared + own_lengths[i];
        int64_t start = plain->size + (is_fixed ? 0 : LENGTH_BYTES);
        Span own;
        if (shared > previous_length || !take_bytes(&rest, own_lengths[i], &own) ||
            (is_fixed && length != page->type->width))
            return refuse_values(error);
        if (!check_expansion(page->bytes.length, start + length, page->options, error) ||
            !buffer_resize(plain, start + length, error))
            return false;
        if (!is_fixed)
            memcpy(plain->bytes + start - LENGTH_BYTES, &length, LENGTH_BYTES);
        memcpy(plain->bytes + start, plain->bytes + previous, shared);
        memcpy(plain->bytes + start + shared, own.text, own.length);
        previous = start;
        previous_length = length;
    }
    return true;
}

static bool decode_strings(const EncodedPage *page, Buffer *plain, Error *error) {
    Buffer prefixes = {0}, suffixes = {0};
    Span rest = page->bytes;
    bool has_prefixes = page->encoding == ENCODING_DELTA_BYTE_ARRAY;
    bool ok = (!has_prefixes || decode_deltas(page, &rest, LENGTH_BYTES, &prefixes, error)) &&
              decode_deltas(page, &rest, LENGTH_BYTES, &suffixes, error) &&
              (!has_prefixes || prefixes.size == suffixes.size || refuse_values(error)) &&
              join_strings(page, &prefixes, &suffixes, rest, plain, error);
    free(prefixes.bytes);
    free(suffixes.bytes);
    return ok;
}

// The page has every value's first byte, then every value's second, and so on. Four streams at a time make a word.
static bool join_byte_streams(const EncodedPage *page, Buffer *plain, Error *error) {
    int64_t width = page->type->width, count = page->bytes.length / width, stream = 0;
    if (page->bytes.length % width != 0)
        return refuse_values(error);
    if (!buffer_resize(plain, page->bytes.length, error))
        return false;
    for (; stream + 4 <= width; stream += 4) {
        const uint8_t *from = (const uint8_t *)page->bytes.text + stream * count;
        char *put = plain->bytes + stream;
        for (int64_t i = 0; i < count; i++) {
            uint32_t word =
                from[i] | from[count + i] << 8 | from[2 * count + i] << 16 | (uint32_t)from[3 * count + i] << 24;
            memcpy(put + i * width, &word, sizeof word);
        }
    }
    for (; stream < width; stream++)
        for (int64_t i = 0; i < count; i++)
            plain->bytes[i * width + stream] = page->bytes.text[stream * count + i];
    return true;
}

bool encoding_to_plain(const EncodedPage *page, Buffer *plain, Error *error) {
    PhysicalType physical = page->type->physical;
    bool is_integer = physical == PHYSICAL_INT32 || physical == PHYSICAL_INT64;
    bool is_string = physical == PHYSICAL_BYTE_ARRAY || physical == PHYSICAL_FIXED_BYTES;
    Span rest = page->bytes;
    if (rest.length == 0) // all are null
        return buffer_resize(plain, 0, error);
    if (page->encoding == ENCODING_DELTA_BINARY_PACKED && is_integer)
        return decode_deltas(page, &rest, page->type->width, plain, error);
    if ((page->encoding == ENCODING_DELTA_LENGTH_BYTE_ARRAY || page->encoding == ENCODING_DELTA_BYTE_ARRAY) &&
        is_string)
        return decode_strings(page, plain, error);
    if (page->encoding == ENCODING_BYTE_STREAM_SPLIT && physical != PHYSICAL_BYTE_ARRAY && physical != PHYSICAL_BOOLEAN)
        return join_byte_streams(page, plain, error);
    return FAIL(error, "a page has the encoding number %jd, which is not known for its type", page->encoding);
}
