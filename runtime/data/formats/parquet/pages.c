#include "runtime/data/formats/parquet/pages.h"

#include "common/bytes/bytes.h"
#include "common/macros.h"
#include "runtime/data/compression/expand.h"
#include "runtime/data/formats/parquet/encodings.h"

#include <stdlib.h>
#include <zlib.h>

enum { USUAL_HEADER_BYTES = 256, MAX_HEADER_BYTES = 16 << 20, LENGTH_BYTES = 4, PLACES_AT_ONCE = 1024 };

bool page_file_count(PageFile *file, int64_t bytes, Error *error) {
    file->expanded_bytes += bytes;
    return check_expansion(file->bytes.size, file->expanded_bytes, file->options, error);
}

bool pages_start(Pages *pages, const ThriftStruct *chunk, Error *error) {
    if (chunk->field[CHUNK_ENCRYPTION].type)
        return FAIL(error, "it is encrypted");
    if (chunk->field[CHUNK_FILE_PATH].bytes.length)
        return FAIL(error, "the file only lists others, such as %s; give their folder",
                    describe_span(chunk->field[CHUNK_FILE_PATH].bytes).text);
    ThriftStruct column = thrift_fields(chunk->field[CHUNK_METADATA]);
    int64_t data = column.field[COLUMN_DATA_OFFSET].number, dictionary = column.field[COLUMN_DICTIONARY_OFFSET].number;
    pages->offset = dictionary > 0 && dictionary < data ? dictionary : data;
    pages->codec = column.field[COLUMN_CODEC].number;
    pages->entries_left = column.field[COLUMN_ENTRIES].number;
    pages->page_entries_left = 0;
    pages->has_dictionary = false;
    if (pages->offset < PARQUET_MAGIC_BYTES || pages->entries_left < 0 ||
        column.field[COLUMN_TYPE].number != pages->field->type.physical)
        return DAMAGED(error, "the footer's entry for it is wrong");
    return codec_check(pages->codec, error);
}

// ---- Reading a page ----

// Only parsing a header shows its length. Its nested structs lie in the file's `packed` buffer.
static bool read_header(Pages *pages, ThriftStruct *header, Error *error) {
    PageFile *file = pages->file;
    int64_t most = MIN(file->bytes.size - pages->offset, MAX_HEADER_BYTES);
    for (int64_t size = MIN(USUAL_HEADER_BYTES, most); size > 0; size = size < most ? MIN(8 * size, most) : 0) {
        if (!buffer_resize(&file->packed, size, error) ||
            !extent_read(file->bytes, pages->offset, file->packed.bytes, size, error))
            return false;
        Span rest = buffer_span(&file->packed);
        if (thrift_take_struct(&rest, header)) {
            pages->offset += size - rest.length;
            return page_file_count(file, size, error);
        }
    }
    return DAMAGED(error, "a page's header is wrong or missing");
}

// The first `level_bytes` are never compressed.
static bool read_body(Pages *pages, const ThriftStruct *header, int64_t level_bytes, bool is_compressed, Buffer *page,
                      Error *error) {
    PageFile *file = pages->file;
    int64_t packed_size = header->field[HEADER_PACKED_BYTES].number;
    int64_t size = is_compressed ? header->field[HEADER_EXPANDED_BYTES].number : packed_size;
    if (packed_size < level_bytes || packed_size > file->bytes.size - pages->offset || packed_size > INT32_MAX ||
        size < level_bytes || size > INT32_MAX)
        return DAMAGED(error, "a page's size is wrong");
    Buffer *packed = is_compressed ? &file->packed : page;
    if (!check_expansion(packed_size, size, file->options, error) ||
        !page_file_count(file, MAX(size, packed_size), error) || !buffer_resize(packed, packed_size, error) ||
        !extent_read(file->bytes, pages->offset, packed->bytes, packed_size, error))
        return false;
    pages->offset += packed_size;
    ThriftValue checksum = header->field[HEADER_CHECKSUM];
    if (checksum.type && (uint32_t)checksum.number != crc32(0, (const uint8_t *)packed->bytes, packed_size))
        return DAMAGED(error, "a page's checksum does not match");
    if (!is_compressed)
        return true;
    if (!buffer_resize(page, size, error))
        return false;
    memcpy(page->bytes, packed->bytes, level_bytes);
    Span values = {packed->bytes + level_bytes, packed_size - level_bytes};
    return size == level_bytes ||
           codec_expand(&file->codecs, pages->codec, values, page->bytes + level_bytes, size - level_bytes, error);
}

static bool take_counted_bytes(Span *rest, Span *bytes) {
    uint32_t length;
    if (rest->length < LENGTH_BYTES)
        return false;
    memcpy(&length, rest->text, LENGTH_BYTES);
    if (length > rest->length - LENGTH_BYTES)
        return false;
    *bytes = (Span){rest->text + LENGTH_BYTES, length};
    *rest = span_between(span_end(*bytes), span_end(*rest));
    return true;
}

static bool take_plain(const LeafType *type, Span *rest, int64_t count, char *values) {
    Span bytes;
    if (type->physical != PHYSICAL_BYTE_ARRAY)
        return take_bytes(rest, count * type->width, &bytes) && memcpy(values, bytes.text, bytes.length);
    Span left = *rest, *arrays = (Span *)values;
    for (int64_t i = 0; i < count; i++)
        if (!take_counted_bytes(&left, &arrays[i]))
            return false;
    *rest = left;
    return true;
}

static bool read_dictionary(Pages *pages, const ThriftStruct *header, Error *error) {
    const LeafType *type = &pages->field->type;
    ThriftStruct own = thrift_fields(header->field[HEADER_DICTIONARY]);
    int64_t count = own.field[DICTIONARY_VALUES].number, encoding = own.field[DICTIONARY_ENCODING].number;
    bool has_arrays = type->physical == PHYSICAL_BYTE_ARRAY;
    Buffer *page = has_arrays ? &pages->dictionary_page : &pages->dictionary;
    if (pages->has_dictionary || type->physical == PHYSICAL_BOOLEAN ||
        (encoding != ENCODING_PLAIN && encoding != ENCODING_PLAIN_DICTIONARY))
        return DAMAGED(error, "a dictionary is out of place");
    if (!read_body(pages, header, 0, pages->codec != CODEC_NONE, page, error))
        return false;
    Span rest = buffer_span(page);
    if (count < 0 || count > rest.length / (has_arrays ? LENGTH_BYTES : type->width))
        return DAMAGED(error, "a dictionary is cut short");
    pages->has_dictionary = true;
    return buffer_resize(&pages->dictionary, count * type->width, error) &&
           (!has_arrays || take_plain(type, &rest, count, pages->dictionary.bytes) ||
            DAMAGED(error, "a dictionary is cut short"));
}

static bool start_values(Pages *pages, int64_t encoding, Span rest, Error *error) {
    const LeafType *type = &pages->field->type;
    bool is_boolean = type->physical == PHYSICAL_BOOLEAN;
    bool uses_dictionary = encoding == ENCODING_RLE_DICTIONARY || encoding == ENCODING_PLAIN_DICTIONARY;
    Span first;
    pages->uses_places = is_boolean || uses_dictionary;
    pages->values = rest;
    pages->places = (Runs){.width = 1}; // empty, as in a page of nulls
    if (uses_dictionary) {
        if (take_bytes(&rest, 1, &first))
            pages->places = (Runs){rest, .width = (uint8_t)*first.text};
        return (pages->has_dictionary && pages->places.width <= 32) || DAMAGED(error, "a dictionary is missing");
    }
    if (is_boolean && encoding == ENCODING_RLE) {
        take_counted_bytes(&rest, &pages->places.rest);
    } else if (encoding == ENCODING_PLAIN) {
        pages->places = runs_of_bits(rest);
    } else {
        EncodedPage encoded = {encoding, type, rest, pages->page_entries_left, pages->file->options};
        if (!encoding_to_plain(&encoded, &pages->plain, error))
            return false;
        pages->values = buffer_span(&pages->plain);
        return page_file_count(pages->file, pages->plain.size, error);
    }
    return true;
}

static Runs runs_of_levels(Span bytes, int highest) {
    return (Runs){bytes, .width = highest ? 32 - __builtin_clz(highest) : 0};
}

static bool take_first_version_levels(Span *rest, int highest, int64_t encoding, Runs *levels, Error *error) {
    Span bytes = {0};
    if (highest && encoding == ENCODING_BIT_PACKED)
        return FAIL(error, "its levels have an encoding from before 2013; save the file again");
    if (highest && (encoding != ENCODING_RLE || !take_counted_bytes(rest, &bytes)))
        return DAMAGED(error, "a page's levels are wrong");
    *levels = runs_of_levels(bytes, highest);
    return true;
}

static bool count_entries(Pages *pages, int64_t entries, Error *error) {
    if (entries < 0 || entries > MIN(pages->entries_left, INT32_MAX))
        return DAMAGED(error, "a page has more values than the footer says");
    pages->page_entries_left = entries;
    return true;
}

static bool read_first_version(Pages *pages, const ThriftStruct *header, Error *error) {
    const Field *field = pages->field;
    ThriftStruct own = thrift_fields(header->field[HEADER_DATA]);
    if (!count_entries(pages, own.field[DATA_ENTRIES].number, error) ||
        !read_body(pages, header, 0, pages->codec != CODEC_NONE, &pages->page, error))
        return false;
    Span rest = buffer_span(&pages->page);
    return take_first_version_levels(&rest, field->repetition, own.field[DATA_REPETITION_ENCODING].number,
                                     &pages->repetitions, error) &&
           take_first_version_levels(&rest, field->definition, own.field[DATA_DEFINITION_ENCODING].number,
                                     &pages->definitions, error) &&
           start_values(pages, own.field[DATA_ENCODING].number, rest, error);
}

static bool read_second_version(Pages *pages, const ThriftStruct *header, Error *error) {
    ThriftStruct own = thrift_fields(header->field[HEADER_DATA_V2]);
    int64_t repetition_bytes = (uint32_t)own.field[V2_REPETITION_BYTES].number;
    int64_t level_bytes = repetition_bytes + (uint32_t)own.field[V2_DEFINITION_BYTES].number;
    bool is_compressed = pages->codec != CODEC_NONE && own.field[V2_IS_COMPRESSED].type != THRIFT_FALSE;
    if (!count_entries(pages, own.field[V2_ENTRIES].number, error) ||
        !read_body(pages, header, level_bytes, is_compressed, &pages->page, error))
        return false;
    const char *start = pages->page.bytes, *definitions = start + repetition_bytes, *values = start + level_bytes;
    pages->repetitions = runs_of_levels(span_between(start, definitions), pages->field->repetition);
    pages->definitions = runs_of_levels(span_between(definitions, values), pages->field->definition);
    return start_values(pages, own.field[V2_ENCODING].number, span_between(values, start + pages->page.size), error);
}

static bool read_page(Pages *pages, ThriftStruct *header, Error *error) {
    switch (header->field[HEADER_TYPE].number) {
    case PAGE_DICTIONARY: return read_dictionary(pages, header, error);
    case PAGE_DATA: return read_first_version(pages, header, error);
    case PAGE_DATA_V2: return read_second_version(pages, header, error);
    default: return read_body(pages, header, 0, false, &pages->page, error); // only to get past it
    }
}

bool pages_next(Pages *pages, Error *error) {
    while (pages->page_entries_left == 0) {
        ThriftStruct header;
        if (!read_header(pages, &header, error) || !read_page(pages, &header, error))
            return false;
    }
    return true;
}

// ---- Decoding it ----

// Gives how many levels are `highest`, or -1 if any is higher. Stretches of a fixed length get vector code.
static int64_t count_highest(const uint8_t *levels, int64_t count, uint8_t highest) {
    enum { STRETCH = 128 };
    int64_t total = 0, done = 0;
    uint8_t most = 0;
    for (; done + STRETCH <= count; done += STRETCH) {
        uint8_t equal = 0;
        for (int i = 0; i < STRETCH; i++) {
            equal += levels[done + i] == highest;
            most = MAX(most, levels[done + i]);
        }
        total += equal;
    }
    for (; done < count; done++) {
        total += levels[done] == highest;
        most = MAX(most, levels[done]);
    }
    return most > highest ? -1 : total;
}

static int64_t take_levels(Runs *runs, int highest, int64_t count, uint8_t *levels) {
    if (highest == 0)
        return count;
    return runs_take_levels(runs, count, levels) ? count_highest(levels, count, highest) : -1;
}

int64_t pages_take_levels(Pages *pages, int64_t count, uint8_t *definitions, uint8_t *repetitions, Error *error) {
    pages->page_entries_left -= count;
    pages->entries_left -= count;
    int64_t values = take_levels(&pages->definitions, pages->field->definition, count, definitions);
    if (values >= 0 && take_levels(&pages->repetitions, pages->field->repetition, count, repetitions) >= 0)
        return values;
    (void)DAMAGED(error, "a page's levels are wrong");
    return -1;
}

// It is inlined for each usual width.
static inline bool look_up(const Buffer *dictionary, const uint32_t *places, int64_t count, int64_t width,
                           char *values) {
    const char *entries = dictionary->bytes;
    int64_t size = dictionary->size;
    for (int64_t i = 0; i < count; i++) {
        if (places[i] * width >= size)
            return false;
        memcpy(values + i * width, entries + places[i] * width, width);
    }
    return true;
}

// Each usual width gets a copy of the loop, in which a value is moved without a call.
static bool look_up_any(const Buffer *dictionary, const uint32_t *places, int64_t count, int64_t width, char *values) {
    switch (width) {
    case 4: return look_up(dictionary, places, count, 4, values);
    case 8: return look_up(dictionary, places, count, 8, values);
    case 16: return look_up(dictionary, places, count, 16, values);
    default: return look_up(dictionary, places, count, width, values);
    }
}

static bool take_by_places(Pages *pages, int64_t count, char *values) {
    const Buffer *dictionary = &pages->dictionary;
    int64_t width = pages->field->type.width;
    uint32_t places[PLACES_AT_ONCE];
    for (int64_t done = 0; done < count; done += PLACES_AT_ONCE) {
        int64_t part = MIN(count - done, PLACES_AT_ONCE);
        char *put = values + done * width;
        if (!runs_take_numbers(&pages->places, part, places) || !look_up_any(dictionary, places, part, width, put))
            return false;
    }
    return true;
}

bool pages_take_values(Pages *pages, int64_t count, char *values, Error *error) {
    const LeafType *type = &pages->field->type;
    bool ok;
    if (type->physical == PHYSICAL_BOOLEAN)
        ok = runs_take_levels(&pages->places, count, (uint8_t *)values);
    else if (pages->uses_places)
        ok = take_by_places(pages, count, values);
    else
        ok = take_plain(type, &pages->values, count, values);
    return ok || DAMAGED(error, "a page's values are wrong or cut short");
}

void pages_free(Pages *pages) {
    free(pages->page.bytes);
    free(pages->plain.bytes);
    free(pages->dictionary_page.bytes);
    free(pages->dictionary.bytes);
}
