// A TFRecord file is a series of records: a length, its checksum, the data, and the data's checksum. Here each is a
// tf.train.Example, a protocol buffer:
//
//   Example  { Features features = 1; }
//   Features { repeated Entry { string key = 1; Feature value = 2; } feature = 1; }
//   Feature  { oneof { BytesList = 1; FloatList = 2; Int64List = 3; } }, each with `repeated ... value = 1`
#include "common/bytes/bytes.h"
#include "common/bytes/varint.h"
#include "common/bytes/window.h"
#include "common/macros.h"
#include "runtime/data/formats/crc32c.h"
#include "runtime/data/formats/formats.h"
#include "runtime/data/images/image_example.h"
#include "runtime/data/images/image_support.h"
#include "runtime/data/loading/records.h"

#include <stdlib.h>

enum { LENGTH_BYTES = 8, CHECKSUM_BYTES = 4, HEADER_BYTES = LENGTH_BYTES + CHECKSUM_BYTES };
enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };
enum { BYTES_LIST = 1, FLOAT_LIST = 2, INT64_LIST = 3 };

typedef struct {
    Window window;
    Records records;
    NamedCells row;
    ImageExample image;
    Crc32c crc;
    char *unpacked; // the record's lists
    int64_t unpacked_bytes, unpacked_capacity;
    Error *error;
} ExampleReader;

typedef struct {
    uint64_t number;
    int wire;
    Span bytes; // of the value, without a length in front
} Field;

static bool checksum_follows(const Crc32c *crc, const void *bytes, int64_t count) {
    return crc32c_masked(crc, bytes, count) == load_little((const char *)bytes + count, CHECKSUM_BYTES);
}

static bool is_tfrecord(FileHead head) {
    if (head.count < HEADER_BYTES || load_little(head.bytes, LENGTH_BYTES) > UINT32_MAX)
        return false;
    Crc32c crc;
    crc32c_init(&crc);
    return checksum_follows(&crc, head.bytes, LENGTH_BYTES);
}

static bool malformed(const ExampleReader *reader) {
    return FAIL(reader->error, "it is not a tf.train.Example");
}

static bool take_field(const ExampleReader *reader, Span *rest, Field *field) {
    uint64_t tag = 0, length = 0;
    if (!take_varint(rest, &tag))
        return malformed(reader);
    *field = (Field){tag >> 3, (int)(tag & 7), *rest};
    Span after = *rest;
    if (field->wire == WIRE_VARINT && take_varint(&after, &length))
        length = after.text - rest->text;
    else if (field->wire == WIRE_FIXED64 || field->wire == WIRE_FIXED32)
        length = field->wire == WIRE_FIXED64 ? 8 : 4;
    else if (field->wire != WIRE_BYTES || !take_varint(rest, &length))
        return malformed(reader);
    if (length > (uint64_t)rest->length)
        return malformed(reader);
    field->bytes = (Span){rest->text, (int64_t)length};
    *rest = span_between(span_end(field->bytes), span_end(*rest));
    return true;
}

static void put_value(ExampleReader *reader, Cell *cell, const void *bytes, int64_t count) {
    memcpy(reader->unpacked + reader->unpacked_bytes, bytes, count);
    reader->unpacked_bytes += count;
    cell->span.length += count;
}

static void put_item(ExampleReader *reader, Cell *list, Cell item) {
    memcpy(reader->unpacked + reader->unpacked_bytes, &item, sizeof item);
    reader->unpacked_bytes += sizeof item;
    list->list.count++;
}

static void put_string(ExampleReader *reader, Cell *cell, Span string) {
    if (cell->kind == CELL_NULL) {
        *cell = cell_of(CELL_BYTES, string);
        return;
    }
    if (cell->kind == CELL_BYTES) {
        Cell first = *cell;
        reader->unpacked_bytes = ROUND_UP(reader->unpacked_bytes, _Alignof(Cell));
        *cell = (Cell){.list.items = (const Cell *)(reader->unpacked + reader->unpacked_bytes), .kind = CELL_LIST};
        put_item(reader, cell, first);
    }
    put_item(reader, cell, cell_of(CELL_BYTES, string));
}

// Numbers come packed in one field, or each in a field of its own; their bytes are the same either way.
static bool read_values(ExampleReader *reader, uint64_t list, Field field, Cell *cell) {
    if (list == BYTES_LIST && field.wire == WIRE_BYTES) {
        put_string(reader, cell, field.bytes);
        return true;
    }
    if (list == FLOAT_LIST && (field.wire == WIRE_BYTES || field.wire == WIRE_FIXED32) && field.bytes.length % 4 == 0) {
        put_value(reader, cell, field.bytes.text, field.bytes.length);
        return true;
    }
    if (list != INT64_LIST || (field.wire != WIRE_BYTES && field.wire != WIRE_VARINT))
        return malformed(reader);
    for (uint64_t value; field.bytes.length > 0; put_value(reader, cell, &value, sizeof value))
        if (!take_varint(&field.bytes, &value))
            return malformed(reader);
    return true;
}

static Cell start_list(const ExampleReader *reader, uint64_t list) {
    if (list == BYTES_LIST)
        return (Cell){.kind = CELL_NULL};
    return cell_of_numbers(element_type_of(list == FLOAT_LIST ? DLC_F32 : DLC_I64),
                           reader->unpacked + reader->unpacked_bytes, 0);
}

// As protocol buffers have it, a second list of one kind continues the first, and one of another kind replaces it.
static bool read_feature(ExampleReader *reader, Span feature, Cell *cell) {
    uint64_t current = 0;
    for (Field list, field; feature.length > 0;) {
        if (!take_field(reader, &feature, &list))
            return false;
        if (list.number < BYTES_LIST || list.number > INT64_LIST || list.wire != WIRE_BYTES)
            continue;
        if (list.number != current)
            *cell = start_list(reader, list.number);
        for (current = list.number; list.bytes.length > 0;)
            if (!take_field(reader, &list.bytes, &field) ||
                (field.number == 1 && !read_values(reader, list.number, field, cell)))
                return false;
    }
    return true;
}

static bool read_entry(ExampleReader *reader, Span entry) {
    Span key = {"", 0};
    Cell cell = {.kind = CELL_NULL};
    for (Field field; entry.length > 0;) {
        if (!take_field(reader, &entry, &field))
            return false;
        if (field.wire == WIRE_BYTES && field.number == 1)
            key = field.bytes;
        if (field.wire == WIRE_BYTES && field.number == 2 && !read_feature(reader, field.bytes, &cell))
            return false;
    }
    return named_cells_add(&reader->row, key, cell, reader->error);
}

// Calls `read` on each message in field 1.
static bool read_children(ExampleReader *reader, Span message, bool (*read)(ExampleReader *reader, Span child)) {
    for (Field field; message.length > 0;)
        if (!take_field(reader, &message, &field) ||
            (field.number == 1 && !(field.wire == WIRE_BYTES ? read(reader, field.bytes) : malformed(reader))))
            return false;
    return true;
}

static bool read_features(ExampleReader *reader, Span features) {
    return read_children(reader, features, read_entry);
}

static bool fetch(Window *window, int64_t count, Error *error) {
    while (window->end - window->at < count) {
        if (window_has_all(window))
            return FAIL(error, "the file is cut short");
        if (!window_extend(window, error))
            return false;
    }
    return true;
}

// A number of one byte unpacks to eight, and a string of two to a cell.
// The room is made first, so that cells can point into it.
static bool reserve_unpacked(ExampleReader *reader, int64_t record_bytes) {
    reader->row.count = reader->unpacked_bytes = 0;
    if (reader->unpacked && record_bytes * (int64_t)sizeof(Cell) / 2 <= reader->unpacked_capacity)
        return true;
    free(reader->unpacked);
    reader->unpacked_capacity = record_bytes * (int64_t)sizeof(Cell) / 2;
    return (reader->unpacked = allocate(reader->unpacked_capacity, 1, reader->error)) != NULL;
}

static bool read_record(ExampleReader *reader) {
    Window *window = &reader->window;
    if (!fetch(window, HEADER_BYTES, reader->error))
        return false;
    if (!checksum_follows(&reader->crc, window->at, LENGTH_BYTES))
        return FAIL(reader->error, "the checksum of the record's length does not match: the file is damaged, or is "
                                   "not TFRecord");
    if (load_little(window->at, LENGTH_BYTES) > DATA_MAX_RECORD_BYTES)
        return FAIL(reader->error, "the record is longer than the limit of %s",
                    describe_bytes(DATA_MAX_RECORD_BYTES).text);
    int64_t length = (int64_t)load_little(window->at, LENGTH_BYTES);
    if (!fetch(window, HEADER_BYTES + length + CHECKSUM_BYTES, reader->error))
        return false;
    Span example = {window->at + HEADER_BYTES, length};
    window->at += HEADER_BYTES + length + CHECKSUM_BYTES;
    if (!checksum_follows(&reader->crc, example.text, length))
        return FAIL(reader->error, "the record is damaged: its checksum does not match");
    return reserve_unpacked(reader, length) && read_children(reader, example, read_features);
}

static bool read_records(ExampleReader *reader) {
    window_seek(&reader->window, 0);
    for (int64_t offset; (offset = window_offset(&reader->window)) < reader->window.file.size &&
                         !records_have_seen_enough(&reader->records);) {
        if (!read_record(reader))
            return FAIL_WITHIN(reader->error, "row %jd, at byte %jd: ", reader->records.rows + 1, offset);
        const ImageSupport *images = reader->records.source->dataset->request.images;
        if (images && !images->complete_example(&reader->image, &reader->records, &reader->row, reader->error))
            return FAIL_WITHIN(reader->error, "row %jd: ", reader->records.rows + 1);
        if (!records_add_named(&reader->records, &reader->row, 0, reader->error))
            return false;
    }
    return true;
}

static bool tfrecord_load(Source *source, Error *error) {
    ExampleReader reader = {.records = {source, .style = {'.', .no_grouping = true}}, .error = error};
    reader.records.window = &reader.window;
    crc32c_init(&reader.crc);
    bool ok = window_open(&reader.window, source->bytes, error) && read_records(&reader) &&
              (!records_start_again(&reader.records) || read_records(&reader)) &&
              records_finish(&reader.records, error);
    window_close(&reader.window);
    records_close(&reader.records);
    named_cells_free(&reader.row);
    image_example_free(&reader.image);
    free(reader.unpacked);
    return ok;
}

const Format tfrecord_format = {{".tfrecord", ".tfrecords"}, is_tfrecord, tfrecord_load};
