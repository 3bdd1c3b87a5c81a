// A Parquet file's columns, as a tree of lists, structs and leaves.
//
// Only leaves are stored. Each is a series of entries with two levels, and a value unless something above it is null or
// empty. The definition level counts how many of the optional and repeated things above it are there. The repetition
// level says in which of the lists above it the entry starts a new item: 0 starts a row.
#pragma once

#include "common/base/error.h"
#include "runtime/data/formats/parquet/specification.h"
#include "runtime/data/formats/parquet/thrift.h"
#include "runtime/data/values/element.h"

typedef enum {
    MEANING_NUMBER,
    MEANING_TEXT,
    MEANING_BYTES,
    MEANING_DECIMAL,
    MEANING_DATE,
    MEANING_TIMESTAMP,
    MEANING_TIME_OF_DAY,
    MEANING_UUID,
} Meaning;

typedef struct {
    PhysicalType physical;
    int64_t width; // the bytes of a decoded value. A byte array's is a Span, and a truth value's a byte.
    Meaning meaning;
    ElementType element;      // of a number
    int64_t scale, precision; // of a decimal
    int64_t per_second;       // the unit of a time
} LeafType;

typedef enum { FIELD_LEAF, FIELD_LIST, FIELD_STRUCT } FieldKind;

typedef struct Field {
    FieldKind kind;
    Span name;
    int depth;
    int definition; // the level from which it is not null. A list has items from the next level on.
    int repetition; // the number of lists around it, and itself if it is one
    int64_t first_leaf, end_leaf;
    struct Field *children; // a list has one, for its items
    int64_t child_count;
    Span *child_names; // of a struct
    LeafType type;
} Field;

// From the footer's list of elements, into which the names point. Call schema_free whatever the result.
bool schema_read(ThriftValue elements, Field *root, Error *error);
void schema_free(Field *root);

// The child that has this leaf.
const Field *field_child_with(const Field *field, int64_t leaf);

// Gives false, after saying that this part of the file is wrong.
#define DAMAGED(error, part) FAIL(error, "it is damaged: %s", part)
