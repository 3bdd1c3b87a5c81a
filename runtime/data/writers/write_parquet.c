// Predictions as Parquet: a column for each id and output, with a list for each axis. Nothing is null or compressed.
// The rows wait in memory until they fill a row group, in which each column is one page.
#include "common/macros.h"
#include "runtime/data/formats/parquet/specification.h"
#include "runtime/data/formats/parquet/thrift.h"
#include "runtime/data/writers/writers.h"

#include <stdlib.h>

enum { ROW_GROUP_BYTES = 2 << 20, LENGTH_BYTES = 4, NOT_CONVERTED = -1 };

// Bytes that are collected in memory.
typedef struct {
    FILE *stream;
    char *bytes;
    size_t size;
} Pending;

// Levels, as runs of equal ones.
typedef struct {
    Pending runs;
    int level;
    uint64_t repeats;
} Levels;

typedef struct {
    const char *name;
    PhysicalType physical;
    int converted;
    int64_t depth; // of its lists
    Levels repetitions, definitions;
    Pending values;
    int64_t entries, value_count;
    uint8_t bits; // truth values that do not yet fill a byte
} WrittenColumn;

typedef struct {
    WrittenColumn *columns; // the ids, then the outputs
    int64_t column_count;
    int64_t rows;   // that wait
    int64_t offset; // in the file, which may be a pipe
    Pending groups; // their entries in the footer
    int64_t group_count;
} ParquetWriter;

static bool pending_open(Pending *pending, Error *error) {
    return (pending->stream = open_memstream(&pending->bytes, &pending->size)) || FAIL_OUT_OF_MEMORY(error);
}

// Brings `bytes` and `size` up to date.
static bool pending_settle(Pending *pending, Error *error) {
    return (fflush(pending->stream) == 0 && !ferror(pending->stream)) || FAIL_OUT_OF_MEMORY(error);
}

static void pending_close(Pending *pending) {
    if (pending->stream)
        fclose(pending->stream);
    free(pending->bytes);
}

static void put_in_file(Predictions *predictions, const void *bytes, size_t size) {
    fwrite(bytes, 1, size, predictions->file.stream);
    ((ParquetWriter *)predictions->state)->offset += (int64_t)size;
}

// ---- Rows ----

static void end_run(Levels *levels) {
    if (levels->repeats > 0) {
        put_varint(levels->runs.stream, levels->repeats << 1);
        putc_unlocked(levels->level, levels->runs.stream);
    }
    levels->repeats = 0;
}

static void add_level(Levels *levels, int64_t level) {
    if (level != levels->level)
        end_run(levels);
    levels->level = (int)level;
    levels->repeats++;
}

static void add_entry(WrittenColumn *column, int64_t repetition, int64_t definition) {
    column->entries++;
    if (column->depth > 0) {
        add_level(&column->repetitions, repetition);
        add_level(&column->definitions, definition);
    }
}

static void add_text(WrittenColumn *column, Span text) {
    fwrite(&(uint32_t){text.length}, 1, LENGTH_BYTES, column->values.stream);
    fwrite(text.text, 1, text.length, column->values.stream);
}

static void add_number(WrittenColumn *column, double value) {
    FILE *stream = column->values.stream;
    if (column->physical == PHYSICAL_FLOAT) {
        fwrite_unlocked(&(float){(float)value}, sizeof(float), 1, stream);
    } else if (column->physical == PHYSICAL_INT32) {
        fwrite_unlocked(&(int32_t){(int32_t)value}, sizeof(int32_t), 1, stream);
    } else {
        column->bits |= (value != 0) << column->value_count % 8;
        if (++column->value_count % 8 == 0) {
            putc_unlocked(column->bits, stream);
            column->bits = 0;
        }
    }
}

// Adds the elements from `*next` on, from an axis inwards. The first entry gets the given level of repetition.
static void add_elements(WrittenColumn *column, const OutputField *field, const RowView *row, int64_t axis,
                         int64_t repetition, int64_t *next) {
    if (axis == column->depth || row->shape.dims[axis] == 0)
        add_entry(column, repetition, axis);
    if (axis < column->depth) {
        for (int64_t i = 0; i < row->shape.dims[axis]; i++)
            add_elements(column, field, row, axis + 1, i == 0 ? repetition : axis + 1, next);
        return;
    }
    double value = output_value(field->tensor, row->values, (*next)++);
    if (output_is_text(field))
        add_text(column, output_text(field, value));
    else
        add_number(column, value);
}

static bool add_id(WrittenColumn *column, IdField *field, Error *error) {
    Span id;
    if (!id_reader_next(&field->reader, &id, error))
        return false;
    add_entry(column, 0, 0);
    if (column->physical == PHYSICAL_BYTE_ARRAY)
        add_text(column, id);
    else
        fwrite(&(int64_t){strtoll(id.text, NULL, 10)}, sizeof(int64_t), 1, column->values.stream);
    return true;
}

// ---- Row groups ----

static bool put_page_header(Predictions *predictions, const WrittenColumn *column, int64_t size, Error *error) {
    Pending header = {0};
    if (size > INT32_MAX)
        return FAIL(error, "a row of %s is too large for Parquet", column->name);
    if (!pending_open(&header, error))
        return false;
    ThriftWriter thrift = {.stream = header.stream};
    thrift_begin(&thrift, THRIFT_ITEM);
    thrift_put_number(&thrift, HEADER_TYPE, THRIFT_I32, PAGE_DATA);
    thrift_put_number(&thrift, HEADER_EXPANDED_BYTES, THRIFT_I32, size);
    thrift_put_number(&thrift, HEADER_PACKED_BYTES, THRIFT_I32, size);
    thrift_begin(&thrift, HEADER_DATA);
    thrift_put_number(&thrift, DATA_ENTRIES, THRIFT_I32, column->entries);
    thrift_put_number(&thrift, DATA_ENCODING, THRIFT_I32, ENCODING_PLAIN);
    thrift_put_number(&thrift, DATA_DEFINITION_ENCODING, THRIFT_I32, ENCODING_RLE);
    thrift_put_number(&thrift, DATA_REPETITION_ENCODING, THRIFT_I32, ENCODING_RLE);
    thrift_end(&thrift);
    thrift_end(&thrift);
    bool ok = pending_settle(&header, error);
    if (ok)
        put_in_file(predictions, header.bytes, header.size);
    pending_close(&header);
    return ok;
}

static bool put_page(Predictions *predictions, WrittenColumn *column, Error *error) {
    Levels *levels[] = {&column->repetitions, &column->definitions};
    int level_count = column->depth > 0 ? COUNT_OF(levels) : 0;
    if (column->value_count % 8 != 0)
        fputc(column->bits, column->values.stream);
    if (!pending_settle(&column->values, error))
        return false;
    size_t size = column->values.size;
    for (int i = 0; i < level_count; i++) {
        end_run(levels[i]);
        if (!pending_settle(&levels[i]->runs, error))
            return false;
        size += LENGTH_BYTES + levels[i]->runs.size;
    }
    if (!put_page_header(predictions, column, (int64_t)size, error))
        return false;
    for (int i = 0; i < level_count; i++) {
        put_in_file(predictions, &(uint32_t){levels[i]->runs.size}, LENGTH_BYTES);
        put_in_file(predictions, levels[i]->runs.bytes, levels[i]->runs.size);
        fseek(levels[i]->runs.stream, 0, SEEK_SET);
    }
    put_in_file(predictions, column->values.bytes, column->values.size);
    fseek(column->values.stream, 0, SEEK_SET);
    return true;
}

static void describe_chunk(ThriftWriter *thrift, const WrittenColumn *column, int64_t start, int64_t size) {
    thrift_begin(thrift, THRIFT_ITEM);
    thrift_put_number(thrift, CHUNK_FILE_OFFSET, THRIFT_I64, 0);
    thrift_begin(thrift, CHUNK_METADATA);
    thrift_put_number(thrift, COLUMN_TYPE, THRIFT_I32, column->physical);
    thrift_put_list(thrift, COLUMN_ENCODINGS, THRIFT_I32, 2);
    thrift_put_number(thrift, THRIFT_ITEM, THRIFT_I32, ENCODING_PLAIN);
    thrift_put_number(thrift, THRIFT_ITEM, THRIFT_I32, ENCODING_RLE);
    thrift_put_list(thrift, COLUMN_PATH, THRIFT_BINARY, 1 + 2 * column->depth);
    thrift_put_text(thrift, THRIFT_ITEM, column->name);
    for (int64_t i = 0; i < column->depth; i++) {
        thrift_put_text(thrift, THRIFT_ITEM, "list");
        thrift_put_text(thrift, THRIFT_ITEM, "element");
    }
    thrift_put_number(thrift, COLUMN_CODEC, THRIFT_I32, CODEC_NONE);
    thrift_put_number(thrift, COLUMN_ENTRIES, THRIFT_I64, column->entries);
    thrift_put_number(thrift, COLUMN_EXPANDED_BYTES, THRIFT_I64, size);
    thrift_put_number(thrift, COLUMN_PACKED_BYTES, THRIFT_I64, size);
    thrift_put_number(thrift, COLUMN_DATA_OFFSET, THRIFT_I64, start);
    if (column->depth == 0) { // without this, fastparquet makes floats of whole numbers
        thrift_begin(thrift, COLUMN_STATISTICS);
        thrift_put_number(thrift, STATISTICS_NULLS, THRIFT_I64, 0);
        thrift_end(thrift);
    }
    thrift_end(thrift);
    thrift_end(thrift);
}

static bool put_row_group(Predictions *predictions, Error *error) {
    ParquetWriter *writer = predictions->state;
    ThriftWriter thrift = {.stream = writer->groups.stream};
    int64_t group_start = writer->offset;
    thrift_begin(&thrift, THRIFT_ITEM);
    thrift_put_list(&thrift, GROUP_COLUMNS, THRIFT_STRUCT, writer->column_count);
    for (WrittenColumn *column = writer->columns; column < writer->columns + writer->column_count; column++) {
        int64_t start = writer->offset;
        if (!put_page(predictions, column, error))
            return false;
        describe_chunk(&thrift, column, start, writer->offset - start);
        column->entries = column->value_count = column->bits = 0;
    }
    thrift_put_number(&thrift, GROUP_BYTES, THRIFT_I64, writer->offset - group_start);
    thrift_put_number(&thrift, GROUP_ROWS, THRIFT_I64, writer->rows);
    thrift_end(&thrift);
    writer->group_count++;
    writer->rows = 0;
    return true;
}

static bool is_group_full(const ParquetWriter *writer) {
    int64_t bytes = 0;
    for (const WrittenColumn *column = writer->columns; column < writer->columns + writer->column_count; column++)
        bytes += ftell(column->values.stream) + column->entries / 2;
    return bytes >= ROW_GROUP_BYTES;
}

static bool write_parquet(Predictions *predictions, const RaggedRows *outputs, int64_t rows, Error *error) {
    ParquetWriter *writer = predictions->state;
    for (int64_t row = 0; row < rows; row++) {
        WrittenColumn *column = writer->columns;
        for (int64_t i = 0; i < predictions->id_count; i++)
            if (!add_id(column++, &predictions->ids[i], error))
                return false;
        for (int64_t i = 0; i < predictions->field_count; i++) {
            RowView view = output_row(&predictions->fields[i], outputs, row);
            add_elements(column++, &predictions->fields[i], &view, 0, 0, &(int64_t){0});
        }
        writer->rows++;
    }
    return !is_group_full(writer) || put_row_group(predictions, error);
}

// ---- The schema and the footer ----

#define TYPE(NAME, kind, Bits, widen, narrow, name, use, ...) CHECK_##use(Bits)
#define CHECK_DECLARED(Bits) _Static_assert(sizeof(Bits) <= 4, "a wider output needs Parquet's INT64 or DOUBLE");
#define CHECK_INTERNAL(Bits)
#include "common/abi/types.def"

static WrittenColumn column_of_output(const OutputField *field) {
    WrittenColumn column = {field->tensor->name, .converted = NOT_CONVERTED, .depth = field->tensor->rank};
    if (output_is_text(field)) {
        column.physical = PHYSICAL_BYTE_ARRAY;
        column.converted = CONVERTED_UTF8;
        return column;
    }
    const TypeFacts *facts = dlc_type_facts(field->tensor->type);
    if (facts->kind == ELEMENT_BOOL)
        column.physical = PHYSICAL_BOOLEAN;
    else
        column.physical = kind_is_float(facts->kind) ? PHYSICAL_FLOAT : PHYSICAL_INT32;
    if (field->tensor->type == DLC_U8)
        column.converted = CONVERTED_UINT_8;
    return column;
}

static bool begin_parquet(Predictions *predictions, Error *error) {
    ParquetWriter *writer = predictions->state = allocate(1, sizeof *writer, error);
    int64_t count = predictions->id_count + predictions->field_count;
    if (!writer || !(writer->columns = allocate(count, sizeof *writer->columns, error)))
        return false;
    for (const IdField *id = predictions->ids; id < predictions->ids + predictions->id_count; id++)
        writer->columns[writer->column_count++] =
            id->reader.ids->has_text ? (WrittenColumn){id->name, PHYSICAL_BYTE_ARRAY, .converted = CONVERTED_UTF8}
                                     : (WrittenColumn){id->name, PHYSICAL_INT64, .converted = NOT_CONVERTED};
    for (int64_t i = 0; i < predictions->field_count; i++)
        writer->columns[writer->column_count++] = column_of_output(&predictions->fields[i]);
    for (WrittenColumn *column = writer->columns; column < writer->columns + count; column++)
        if (!pending_open(&column->values, error) || !pending_open(&column->repetitions.runs, error) ||
            !pending_open(&column->definitions.runs, error))
            return false;
    put_in_file(predictions, PARQUET_MAGIC, PARQUET_MAGIC_BYTES);
    return pending_open(&writer->groups, error);
}

// A leaf has a `column`, and a group has one child.
static void describe_element(ThriftWriter *thrift, const char *name, int repetition, int converted,
                             const WrittenColumn *column) {
    thrift_begin(thrift, THRIFT_ITEM);
    if (column)
        thrift_put_number(thrift, SCHEMA_TYPE, THRIFT_I32, column->physical);
    thrift_put_number(thrift, SCHEMA_REPETITION, THRIFT_I32, repetition);
    thrift_put_text(thrift, SCHEMA_NAME, name);
    if (!column)
        thrift_put_number(thrift, SCHEMA_CHILDREN, THRIFT_I32, 1);
    if (converted != NOT_CONVERTED)
        thrift_put_number(thrift, SCHEMA_CONVERTED, THRIFT_I32, converted);
    thrift_end(thrift);
}

static void describe_schema(ThriftWriter *thrift, const ParquetWriter *writer) {
    const WrittenColumn *end = writer->columns + writer->column_count;
    int64_t elements = 1;
    for (const WrittenColumn *column = writer->columns; column < end; column++)
        elements += 1 + 2 * column->depth;
    thrift_put_list(thrift, FILE_SCHEMA, THRIFT_STRUCT, elements);
    thrift_begin(thrift, THRIFT_ITEM);
    thrift_put_text(thrift, SCHEMA_NAME, "schema");
    thrift_put_number(thrift, SCHEMA_CHILDREN, THRIFT_I32, writer->column_count);
    thrift_end(thrift);
    for (const WrittenColumn *column = writer->columns; column < end; column++) {
        const char *name = column->name;
        for (int64_t i = 0; i < column->depth; i++, name = "element") {
            describe_element(thrift, name, REPETITION_REQUIRED, CONVERTED_LIST, NULL);
            describe_element(thrift, "list", REPETITION_REPEATED, NOT_CONVERTED, NULL);
        }
        describe_element(thrift, name, REPETITION_REQUIRED, column->converted, column);
    }
}

static bool end_parquet(Predictions *predictions, Error *error) {
    ParquetWriter *writer = predictions->state;
    Pending footer = {0};
    if ((writer->rows > 0 && !put_row_group(predictions, error)) || !pending_settle(&writer->groups, error) ||
        !pending_open(&footer, error))
        return false;
    ThriftWriter thrift = {.stream = footer.stream};
    thrift_begin(&thrift, THRIFT_ITEM);
    thrift_put_number(&thrift, FILE_VERSION, THRIFT_I32, 1);
    describe_schema(&thrift, writer);
    thrift_put_number(&thrift, FILE_ROWS, THRIFT_I64, predictions->rows);
    thrift_put_list(&thrift, FILE_ROW_GROUPS, THRIFT_STRUCT, writer->group_count);
    fwrite(writer->groups.bytes, 1, writer->groups.size, footer.stream);
    thrift_put_text(&thrift, FILE_CREATED_BY, "dlc");
    thrift_end(&thrift);
    bool ok = pending_settle(&footer, error);
    if (ok) {
        put_in_file(predictions, footer.bytes, footer.size);
        put_in_file(predictions, &(uint32_t){footer.size}, LENGTH_BYTES);
        put_in_file(predictions, PARQUET_MAGIC, PARQUET_MAGIC_BYTES);
    }
    pending_close(&footer);
    return ok;
}

static void close_parquet(Predictions *predictions) {
    ParquetWriter *writer = predictions->state;
    for (int64_t i = 0; i < writer->column_count; i++) {
        pending_close(&writer->columns[i].values);
        pending_close(&writer->columns[i].repetitions.runs);
        pending_close(&writer->columns[i].definitions.runs);
    }
    pending_close(&writer->groups);
    free(writer->columns);
    free(writer);
}

const OutputFormat parquet_output = {"parquet", begin_parquet, write_parquet, end_parquet, close_parquet, true};
