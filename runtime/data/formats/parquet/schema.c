#include "runtime/data/formats/parquet/schema.h"

#include "common/bytes/bounds.h"

#include <stdlib.h>

enum { MAX_DECIMAL_SCALE = 100, MAX_FIXED_BYTES = DATA_MAX_RECORD_BYTES };

typedef struct {
    Span rest;
    int64_t elements_left, leaves;
    Error *error;
} SchemaReader;

// One element of the footer's list.
typedef struct {
    ThriftStruct own, logical;
} Element;

static int64_t number_of(const Element *element, int field) {
    return element->own.field[field].number;
}

static bool is_logical(const Element *element, int kind) {
    return element->logical.field[kind].type != THRIFT_ABSENT;
}

static bool is_converted(const Element *element, int first, int last) {
    ThriftValue converted = element->own.field[SCHEMA_CONVERTED];
    return converted.type != THRIFT_ABSENT && converted.number >= first && converted.number <= last;
}

static bool is_annotated(const Element *element, int logical, int converted) {
    return is_logical(element, logical) || is_converted(element, converted, converted);
}

// ---- The types of leaves ----

static int64_t units_per_second(const Element *element, int logical, int converted_millis) {
    ThriftStruct unit = thrift_fields(thrift_fields(element->logical.field[logical]).field[TIME_UNIT]);
    if (unit.field[UNIT_NANOS].type)
        return 1000000000;
    return unit.field[UNIT_MILLIS].type || is_converted(element, converted_millis, converted_millis) ? 1000 : 1000000;
}

static void annotate_integer(const Element *element, LeafType *type) {
    ThriftStruct integer = thrift_fields(element->logical.field[LOGICAL_INTEGER]);
    bool is_unsigned = integer.field[INTEGER_IS_SIGNED].type == THRIFT_FALSE ||
                       is_converted(element, CONVERTED_UINT_8, CONVERTED_UINT_64);
    type->element.kind = is_unsigned ? ELEMENT_UNSIGNED : ELEMENT_SIGNED;
    if (is_annotated(element, LOGICAL_DATE, CONVERTED_DATE) && type->physical == PHYSICAL_INT32) {
        type->meaning = MEANING_DATE;
    } else if (is_logical(element, LOGICAL_TIMESTAMP) ||
               is_converted(element, CONVERTED_TIMESTAMP_MILLIS, CONVERTED_TIMESTAMP_MICROS)) {
        type->meaning = MEANING_TIMESTAMP;
        type->per_second = units_per_second(element, LOGICAL_TIMESTAMP, CONVERTED_TIMESTAMP_MILLIS);
    } else if (is_logical(element, LOGICAL_TIME) ||
               is_converted(element, CONVERTED_TIME_MILLIS, CONVERTED_TIME_MICROS)) {
        type->meaning = MEANING_TIME_OF_DAY;
        type->per_second = units_per_second(element, LOGICAL_TIME, CONVERTED_TIME_MILLIS);
    }
}

static void annotate_bytes(const Element *element, LeafType *type) {
    bool is_fixed = type->physical == PHYSICAL_FIXED_BYTES;
    if (is_annotated(element, LOGICAL_STRING, CONVERTED_UTF8) || is_annotated(element, LOGICAL_ENUM, CONVERTED_ENUM) ||
        is_annotated(element, LOGICAL_JSON, CONVERTED_JSON))
        type->meaning = MEANING_TEXT;
    else if (is_fixed && type->width == 16 && is_logical(element, LOGICAL_UUID))
        type->meaning = MEANING_UUID;
    else if (!is_fixed || type->width != 2 || !is_logical(element, LOGICAL_FLOAT16))
        type->meaning = MEANING_BYTES;
}

static bool annotate_decimal(const Element *element, LeafType *type) {
    ThriftStruct decimal = thrift_fields(element->logical.field[LOGICAL_DECIMAL]);
    bool is_new = is_logical(element, LOGICAL_DECIMAL);
    type->meaning = MEANING_DECIMAL;
    type->scale = is_new ? decimal.field[DECIMAL_SCALE].number : number_of(element, SCHEMA_SCALE);
    type->precision = is_new ? decimal.field[DECIMAL_PRECISION].number : number_of(element, SCHEMA_PRECISION);
    return type->scale >= 0 && type->scale <= MAX_DECIMAL_SCALE && type->precision > 0;
}

static bool read_leaf_type(const Element *element, LeafType *type) {
    static const int64_t widths[] = {1, 4, 8, 12, 4, 8, sizeof(Span)}; // by physical type
    int64_t physical = number_of(element, SCHEMA_TYPE);
    if (physical < 0 || physical > PHYSICAL_FIXED_BYTES)
        return false;
    int64_t width = physical == PHYSICAL_FIXED_BYTES ? number_of(element, SCHEMA_TYPE_LENGTH) : widths[physical];
    if (width < 1 || width > MAX_FIXED_BYTES)
        return false;
    *type = (LeafType){(PhysicalType)physical, width, MEANING_NUMBER, .element = {ELEMENT_FLOAT, (int)width, false}};
    switch (type->physical) {
    case PHYSICAL_BOOLEAN: type->element.kind = ELEMENT_BOOL; return true;
    case PHYSICAL_INT96: type->meaning = MEANING_TIMESTAMP; return true;
    case PHYSICAL_FLOAT:
    case PHYSICAL_DOUBLE: return true;
    case PHYSICAL_INT32:
    case PHYSICAL_INT64: annotate_integer(element, type); break;
    case PHYSICAL_BYTE_ARRAY:
    case PHYSICAL_FIXED_BYTES: annotate_bytes(element, type); break;
    }
    return !is_annotated(element, LOGICAL_DECIMAL, CONVERTED_DECIMAL) || annotate_decimal(element, type);
}

// ---- The tree ----

static bool refuse_schema(const SchemaReader *reader) {
    return DAMAGED(reader->error, "its list of columns is wrong");
}

static bool take_element(SchemaReader *reader, Element *element) {
    if (!thrift_take_struct(&reader->rest, &element->own))
        return refuse_schema(reader);
    element->logical = thrift_fields(element->own.field[SCHEMA_LOGICAL]);
    return true;
}

static bool read_field(SchemaReader *reader, const Field *parent, int depth, Field *field);

static bool read_children(SchemaReader *reader, int64_t count, int depth, Field *field) {
    if (count < 0 || count > reader->elements_left)
        return refuse_schema(reader);
    reader->elements_left -= count;
    field->kind = FIELD_STRUCT;
    if (!(field->children = allocate(count, sizeof(Field), reader->error)) ||
        !(field->child_names = allocate(count, sizeof(Span), reader->error)))
        return false;
    for (field->child_count = 0; field->child_count < count;) {
        Field *child = &field->children[field->child_count++];
        if (!read_field(reader, field, depth + 1, child))
            return false;
        field->child_names[child - field->children] = child->name;
    }
    field->end_leaf = reader->leaves;
    return true;
}

// Puts the only child of a struct in its place.
static void unwrap(Field *field) {
    Field wrapper = *field;
    *field = wrapper.children[0];
    field->name = wrapper.name;
    field->depth = wrapper.depth;
    free(wrapper.children);
    free(wrapper.child_names);
}

// The usual list has three levels: a group that may be null, a repeated group, and the item. In the older form with
// two, the repeated field is the item. The format tells them apart by the number of members and by names.
static void simplify_list(Field *field) {
    int definition = field->definition;
    Span name = field->name, middle = field->children[0].name;
    unwrap(field);
    field->definition = definition;
    Field *item = field->children;
    bool is_tuple = span_starts_with(middle, name) && span_is(span_from(middle, name.length), "_tuple");
    if (item->kind == FIELD_STRUCT && item->child_count == 1 && !is_tuple && !span_is(middle, "array"))
        unwrap(item);
}

// Reads a leaf or a group into a field that has its name and levels.
static bool read_content(SchemaReader *reader, const Element *element, int depth, Field *field) {
    int64_t children = number_of(element, SCHEMA_CHILDREN);
    if (children == 0) {
        field->end_leaf = ++reader->leaves;
        return (element->own.field[SCHEMA_TYPE].type && read_leaf_type(element, &field->type)) || refuse_schema(reader);
    }
    if (!read_children(reader, children, depth, field))
        return false;
    bool is_list = is_logical(element, LOGICAL_LIST) || is_logical(element, LOGICAL_MAP) ||
                   is_converted(element, CONVERTED_MAP, CONVERTED_LIST);
    const Field *first = field->children;
    if (is_list && children == 1 && first->kind == FIELD_LIST && first->definition == field->definition)
        simplify_list(field);
    return true;
}

static bool read_field(SchemaReader *reader, const Field *parent, int depth, Field *field) {
    Element element;
    if (depth > 2 * DATA_MAX_NESTING) // a list takes two levels
        return FAIL(reader->error, "its columns are nested deeper than the limit of %d", DATA_MAX_NESTING);
    if (!take_element(reader, &element))
        return false;
    int64_t repetition = number_of(&element, SCHEMA_REPETITION);
    Span name = element.own.field[SCHEMA_NAME].bytes;
    *field = (Field){.name = name.text ? name : span_of(""),
                     .depth = depth,
                     .definition = parent->definition + (repetition == REPETITION_OPTIONAL),
                     .repetition = parent->repetition + (repetition == REPETITION_REPEATED),
                     .first_leaf = reader->leaves};
    if (repetition != REPETITION_REPEATED)
        return read_content(reader, &element, depth, field);
    Field *item = allocate(1, sizeof *item, reader->error);
    if (!item)
        return false;
    *item = *field;
    item->definition++;
    field->kind = FIELD_LIST;
    field->children = item;
    field->child_count = 1;
    bool ok = read_content(reader, &element, depth, item);
    field->end_leaf = reader->leaves;
    return ok;
}

bool schema_read(ThriftValue elements, Field *root, Error *error) {
    SchemaReader reader = {elements.bytes, elements.number - 1, .error = error};
    Element element;
    *root = (Field){0};
    if (reader.elements_left > DATA_MAX_COLUMNS)
        return FAIL(error, "it has more than the limit of %d columns", DATA_MAX_COLUMNS);
    return take_element(&reader, &element) && read_children(&reader, number_of(&element, SCHEMA_CHILDREN), 0, root);
}

void schema_free(Field *root) {
    for (int64_t i = 0; i < root->child_count; i++)
        schema_free(&root->children[i]);
    free(root->children);
    free(root->child_names);
}

const Field *field_child_with(const Field *field, int64_t leaf) {
    int64_t low = 0;
    for (int64_t high = field->child_count - 1; low < high;) {
        int64_t middle = (low + high) / 2;
        if (field->children[middle].end_leaf <= leaf)
            low = middle + 1;
        else
            high = middle;
    }
    return &field->children[low];
}
