#include "runtime/data/formats/parquet/columns.h"

#include "common/bytes/bounds.h"
#include "common/bytes/bytes.h"

#include <ctype.h>
#include <stdlib.h>

static bool add_column(ParquetColumns *columns, Span name, ParquetColumn column, Error *error) {
    int64_t count = columns->count + 1;
    if (!RESERVE(columns->names, columns->name_capacity, count, error) ||
        !RESERVE(columns->items, columns->item_capacity, count, error) ||
        !RESERVE(columns->constants, columns->constant_capacity, count, error))
        return false;
    columns->names[columns->count] = name;
    columns->items[columns->count++] = column;
    return true;
}

static bool add_members(ParquetColumns *columns, const Field *top, const Field *field, Span path, Error *error) {
    if (field->kind == FIELD_LIST)
        return add_members(columns, top, field->children, path, error);
    for (int64_t i = 0; i < field->child_count; i++) {
        const Field *member = &field->children[i];
        int64_t length = path.length + 1 + member->name.length;
        if ((columns->text_bytes += length) > DATA_MAX_RECORD_BYTES)
            return FAIL(error, "its columns' names are over the limit of %s",
                        describe_bytes(DATA_MAX_RECORD_BYTES).text);
        char *name = cell_pool_take(&columns->texts, length, error);
        if (!name)
            return false;
        memcpy(mempcpy(mempcpy(name, path.text, path.length), ".", 1), member->name.text, member->name.length);
        if (!add_column(columns, (Span){name, length}, (ParquetColumn){top, member, .leaves = NULL}, error) ||
            !add_members(columns, top, member, (Span){name, length}, error))
            return false;
    }
    return true;
}

// Undoes the escapes of a folder's name, such as %2F.
static bool unescape(ParquetColumns *columns, Span *text, Error *error) {
    char *start = cell_pool_take(&columns->texts, text->length + 1, error), *put = start;
    if (!start)
        return false;
    for (const char *at = text->text, *end = span_end(*text); at < end; put++) {
        bool is_escape = *at == '%' && end - at > 2 && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2]);
        *put = (char)(is_escape ? strtol((char[]){at[1], at[2], '\0'}, NULL, 16) : *at);
        at += is_escape ? 3 : 1;
    }
    *put = '\0';
    *text = span_between(start, put);
    return true;
}

// A column of the file itself goes before a folder's.
static bool add_partition(ParquetColumns *columns, Span name, Span value, Error *error) {
    if (!unescape(columns, &name, error) || !unescape(columns, &value, error))
        return false;
    for (int64_t i = 0; i < columns->count; i++)
        if (span_equal(columns->names[i], name))
            return true;
    if (!add_column(columns, name, (ParquetColumn){0}, error))
        return false;
    bool is_null = span_is(value, "__HIVE_DEFAULT_PARTITION__");
    columns->constants[columns->count - 1] = cell_of(is_null ? CELL_NULL : CELL_QUOTED, value);
    return true;
}

bool parquet_columns_list(ParquetColumns *columns, const Field *root, const char *partitions, Error *error) {
    const Field *end = root->children + root->child_count;
    for (const Field *top = root->children; top < end; top++)
        if (!add_column(columns, top->name, (ParquetColumn){top, top, .leaves = NULL}, error))
            return false;
    for (const char *folder = partitions, *slash; folder && (slash = strchr(folder, '/')); folder = slash + 1) {
        const char *equals = memchr(folder, '=', slash - folder);
        if (equals && !add_partition(columns, span_between(folder, equals), span_between(equals + 1, slash), error))
            return false;
    }
    for (const Field *top = root->children; top < end; top++)
        if (!add_members(columns, top, top, top->name, error))
            return false;
    return true;
}

bool parquet_column_open(ParquetColumn *column, PageFile *file, Error *error) {
    if (!(column->leaves = allocate(column_leaf_count(column), sizeof(Leaf), error)))
        return false;
    for (int64_t i = 0; i < column_leaf_count(column); i++) {
        const Field *field = column->member;
        while (field->kind != FIELD_LEAF)
            field = field_child_with(field, column->member->first_leaf + i);
        column->leaves[i].pages = (Pages){.file = file, .field = field};
    }
    return true;
}

void parquet_columns_free(ParquetColumns *columns) {
    for (int64_t i = 0; i < columns->count; i++) {
        const ParquetColumn *column = &columns->items[i];
        for (int64_t leaf = 0; column->leaves && leaf < column_leaf_count(column); leaf++)
            leaf_free(&column->leaves[leaf]);
        free(column->leaves);
    }
    free(columns->names);
    free(columns->items);
    free(columns->constants);
    cell_pool_free(&columns->texts);
}
