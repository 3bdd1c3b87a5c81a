// Thrift's compact protocol, in which Parquet's footer and page headers are written.
#pragma once

#include "common/bytes/varint.h"

#include <stdio.h>

typedef enum {
    THRIFT_ABSENT,
    THRIFT_TRUE,
    THRIFT_FALSE,
    THRIFT_I8,
    THRIFT_I16,
    THRIFT_I32,
    THRIFT_I64,
    THRIFT_DOUBLE,
    THRIFT_BINARY,
    THRIFT_LIST,
    THRIFT_SET,
    THRIFT_MAP,
    THRIFT_STRUCT,
    THRIFT_UUID,
} ThriftType;

enum { THRIFT_FIELDS = 20 }; // those with higher ids are passed over

typedef struct {
    ThriftType type;
    int64_t number; // an integer, a truth value, or the length of a list
    Span bytes;     // a string; or a struct or a list's items, still encoded
} ThriftValue;

typedef struct {
    ThriftValue field[THRIFT_FIELDS]; // by id. An absent one is all zeros.
} ThriftStruct;

// These take a value off the start of `rest`. They give false if it is damaged or cut short.
bool thrift_take_struct(Span *rest, ThriftStruct *fields);
bool take_zigzag(Span *rest, int64_t *value);
bool take_bytes(Span *rest, uint64_t count, Span *bytes);

// The fields of a value, which has none unless it is a struct.
ThriftStruct thrift_fields(ThriftValue value);

// ---- Writing. Each call names its field, and the ids within a struct must rise by at most 15. ----

enum { THRIFT_WRITTEN_DEPTH = 8, THRIFT_ITEM = 0 }; // the id of a list's item

// Set `stream` in a zeroed one, and start with thrift_begin(writer, THRIFT_ITEM).
typedef struct {
    FILE *stream;
    int depth, last_id[THRIFT_WRITTEN_DEPTH];
} ThriftWriter;

void put_varint(FILE *stream, uint64_t value);
void thrift_put_number(ThriftWriter *writer, int id, ThriftType type, int64_t value);
void thrift_put_text(ThriftWriter *writer, int id, const char *text);
void thrift_put_list(ThriftWriter *writer, int id, ThriftType item_type, int64_t count); // the items follow
void thrift_begin(ThriftWriter *writer, int id);                                         // a struct
void thrift_end(ThriftWriter *writer);
