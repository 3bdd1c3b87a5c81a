#include "runtime/data/formats/parquet/thrift.h"

#include "common/macros.h"

enum { MAX_DEPTH = 32, LONG_LIST = 15 };

bool take_bytes(Span *rest, uint64_t count, Span *bytes) {
    if (count > (uint64_t)rest->length)
        return false;
    *bytes = (Span){rest->text, (int64_t)count};
    *rest = span_between(span_end(*bytes), span_end(*rest));
    return true;
}

static bool take_byte(Span *rest, uint8_t *byte) {
    if (!rest->length)
        return false;
    *byte = (uint8_t)*rest->text++;
    rest->length--;
    return true;
}

bool take_zigzag(Span *rest, int64_t *value) {
    uint64_t folded;
    bool ok = take_varint(rest, &folded);
    *value = (int64_t)((folded >> 1) ^ -(folded & 1));
    return ok;
}

static bool take_value(Span *rest, ThriftType type, int depth, ThriftValue *value);

// Within a list or a map, a truth value takes a byte of its own.
static bool skip_item(Span *rest, ThriftType type, int depth) {
    return take_value(rest, type == THRIFT_TRUE || type == THRIFT_FALSE ? THRIFT_I8 : type, depth, &(ThriftValue){0});
}

static bool take_list(Span *rest, int depth, ThriftValue *list) {
    uint8_t head;
    if (!take_byte(rest, &head))
        return false;
    uint64_t count = head >> 4;
    if (count == LONG_LIST && !take_varint(rest, &count))
        return false;
    const char *start = rest->text;
    for (; (uint64_t)list->number < count; list->number++)
        if (!skip_item(rest, head & 15, depth))
            return false;
    list->bytes = span_between(start, rest->text);
    return true;
}

static bool skip_map(Span *rest, int depth) {
    uint64_t count;
    uint8_t types = 0;
    bool ok = take_varint(rest, &count) && (count == 0 || take_byte(rest, &types));
    for (uint64_t i = 0; ok && i < count; i++)
        ok = skip_item(rest, types >> 4, depth) && skip_item(rest, types & 15, depth);
    return ok;
}

// `fields` may be NULL.
static bool take_fields(Span *rest, int depth, ThriftStruct *fields) {
    uint8_t head;
    for (int64_t id = 0; take_byte(rest, &head);) {
        if (head == 0)
            return true;
        id += head >> 4;
        ThriftValue value = {0};
        if ((head >> 4 == 0 && !take_zigzag(rest, &id)) || id > INT16_MAX ||
            !take_value(rest, head & 15, depth, &value))
            return false;
        if (fields && id >= 0 && id < THRIFT_FIELDS)
            fields->field[id] = value;
    }
    return false;
}

static bool take_value(Span *rest, ThriftType type, int depth, ThriftValue *value) {
    const char *start = rest->text;
    uint64_t length;
    uint8_t byte = 0;
    bool ok = depth < MAX_DEPTH;
    value->type = type;
    switch (type) {
    case THRIFT_TRUE: value->number = 1; return true;
    case THRIFT_FALSE: return true;
    case THRIFT_I8:
        ok = take_byte(rest, &byte);
        value->number = byte;
        return ok;
    case THRIFT_I16:
    case THRIFT_I32:
    case THRIFT_I64: return take_zigzag(rest, &value->number);
    case THRIFT_DOUBLE: return take_bytes(rest, 8, &value->bytes);
    case THRIFT_UUID: return take_bytes(rest, 16, &value->bytes);
    case THRIFT_BINARY: return take_varint(rest, &length) && take_bytes(rest, length, &value->bytes);
    case THRIFT_LIST:
    case THRIFT_SET: return ok && take_list(rest, depth + 1, value);
    case THRIFT_MAP: return ok && skip_map(rest, depth + 1);
    case THRIFT_STRUCT:
        ok = ok && take_fields(rest, depth + 1, NULL);
        value->bytes = span_between(start, rest->text);
        return ok;
    default: return false;
    }
}

bool thrift_take_struct(Span *rest, ThriftStruct *fields) {
    *fields = (ThriftStruct){0};
    return take_fields(rest, 0, fields);
}

ThriftStruct thrift_fields(ThriftValue value) {
    ThriftStruct fields = {0};
    if (value.type == THRIFT_STRUCT)
        take_fields(&value.bytes, 0, &fields); // it was checked when its holder was taken
    return fields;
}

void put_varint(FILE *stream, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        putc_unlocked((int)(value & 0x7F) | 0x80, stream);
    putc_unlocked((int)value, stream);
}

static void put_head(ThriftWriter *writer, int id, ThriftType type) {
    if (id == THRIFT_ITEM)
        return;
    fputc((id - writer->last_id[writer->depth]) << 4 | (int)type, writer->stream);
    writer->last_id[writer->depth] = id;
}

void thrift_put_number(ThriftWriter *writer, int id, ThriftType type, int64_t value) {
    put_head(writer, id, type);
    put_varint(writer->stream, value < 0 ? 2 * ~(uint64_t)value + 1 : 2 * (uint64_t)value);
}

void thrift_put_text(ThriftWriter *writer, int id, const char *text) {
    put_head(writer, id, THRIFT_BINARY);
    put_varint(writer->stream, strlen(text));
    fputs(text, writer->stream);
}

void thrift_put_list(ThriftWriter *writer, int id, ThriftType item_type, int64_t count) {
    put_head(writer, id, THRIFT_LIST);
    fputc((int)MIN(count, LONG_LIST) << 4 | (int)item_type, writer->stream);
    if (count >= LONG_LIST)
        put_varint(writer->stream, count);
}

void thrift_begin(ThriftWriter *writer, int id) {
    put_head(writer, id, THRIFT_STRUCT);
    writer->last_id[++writer->depth] = 0;
}

void thrift_end(ThriftWriter *writer) {
    fputc(0, writer->stream);
    writer->depth--;
}
