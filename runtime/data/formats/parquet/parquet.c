// Parquet files. The footer lists row groups, each with a chunk of pages for every leaf of the schema. Only the leaves
// that are read are touched, and they advance together, a block of rows at a time.
//
//   thrift.c, schema.c  the footer                  columns.c   names the columns
//   pages.c             a chunk's pages, with codecs.c, runs.c and encodings.c
//   leaf.c              whole rows of one leaf      assembly.c  cells from leaves, with meanings.c
#include "common/bytes/bounds.h"
#include "common/bytes/bytes.h"
#include "common/macros.h"
#include "runtime/data/formats/parquet/columns.h"
#include "runtime/data/loading/format.h"
#include "runtime/data/loading/records.h"

#include <stdlib.h>

enum { TAIL_BYTES = 4 + PARQUET_MAGIC_BYTES }; // the footer's length, and the magic again

// The entries that are decoded at once, which should stay in the cache.
enum { BLOCK_ENTRIES = 32 << 10, MOST_ROWS = 4096, LEAST_ENTRIES = 512 };

typedef struct {
    Records records;
    PageFile file;
    Buffer footer;
    Field root;
    ParquetColumns columns;
    int64_t *read, read_count; // the columns that readers take
    int64_t leaf_count;        // of those
    Span *chunks;              // of the current row group, by leaf, still encoded
    CellColumn *block;         // by column
    CellPool pool;
} ParquetReader;

static bool is_parquet(FileHead head) {
    // A table's header may start with PAR1 too. Here a page or the footer follows, and each starts with a number.
    enum { FIRST_NUMBER = 1 << 4 | THRIFT_I32 };
    return head.count > PARQUET_MAGIC_BYTES && head.bytes[PARQUET_MAGIC_BYTES] <= FIRST_NUMBER &&
           !ascii_is_space((char)head.bytes[PARQUET_MAGIC_BYTES]) &&
           memcmp(head.bytes, PARQUET_MAGIC, PARQUET_MAGIC_BYTES) == 0;
}

static bool read_footer(ParquetReader *reader, Extent whole, ThriftStruct *footer, Error *error) {
    char tail[TAIL_BYTES] = {0};
    if (whole.size >= TAIL_BYTES && !extent_read(whole, whole.size - TAIL_BYTES, tail, TAIL_BYTES, error))
        return false;
    if (memcmp(tail + 4, "PARE", PARQUET_MAGIC_BYTES) == 0)
        return FAIL(error, "it is an encrypted Parquet file");
    if (memcmp(tail + 4, PARQUET_MAGIC, PARQUET_MAGIC_BYTES) != 0)
        return FAIL(error, "it is cut short, or is not a Parquet file: it has no footer at its end");
    int64_t size = (int64_t)load_little(tail, 4), start = whole.size - TAIL_BYTES - size;
    if (start < PARQUET_MAGIC_BYTES)
        return DAMAGED(error, "its footer's length is wrong");
    if (size > DATA_MAX_FOOTER_BYTES)
        return FAIL(error, "its footer is over the limit of %s", describe_bytes(DATA_MAX_FOOTER_BYTES).text);
    reader->file.bytes = (Extent){whole.store, whole.offset, start};
    if (!buffer_resize(&reader->footer, size, error) || !extent_read(whole, start, reader->footer.bytes, size, error))
        return false;
    Span rest = buffer_span(&reader->footer);
    return thrift_take_struct(&rest, footer) || DAMAGED(error, "its footer cannot be read");
}

static bool open_columns(ParquetReader *reader, Error *error) {
    ParquetColumns *columns = &reader->columns;
    if (!parquet_columns_list(columns, &reader->root, reader->records.source->partitions, error) ||
        !records_bind(&reader->records, columns->names, columns->count, error) ||
        !(reader->read = allocate(columns->count, sizeof *reader->read, error)) ||
        !(reader->block = allocate(columns->count, sizeof *reader->block, error)) ||
        !(reader->chunks = allocate(reader->root.end_leaf, sizeof *reader->chunks, error)))
        return false;
    for (int64_t i = 0; i < columns->count; i++) {
        ParquetColumn *column = &columns->items[i];
        if (!records_read_column(&reader->records, i))
            continue;
        reader->read[reader->read_count++] = i;
        if (!column->top)
            continue;
        column->is_read_as_text =
            column->member->type.meaning == MEANING_DECIMAL && records_take_text(&reader->records, i);
        reader->leaf_count += column_leaf_count(column);
        if (!parquet_column_open(column, &reader->file, error))
            return false;
    }
    return true;
}

// Something that is done to each leaf that is read. It may lower `rows`.
typedef bool LeafStep(ParquetReader *reader, Leaf *leaf, int64_t *rows, Error *error);

static bool name_column(const ParquetReader *reader, int64_t column, Error *error) {
    return FAIL_WITHIN(error, "column %s, from row %jd on: ", describe_span(reader->columns.names[column]).text,
                       reader->records.rows + 1);
}

static bool for_each_leaf(ParquetReader *reader, LeafStep *step, int64_t *rows, Error *error) {
    for (int64_t i = 0; i < reader->read_count; i++) {
        const ParquetColumn *column = &reader->columns.items[reader->read[i]];
        for (int64_t leaf = 0; column->top && leaf < column_leaf_count(column); leaf++)
            if (!step(reader, &column->leaves[leaf], rows, error))
                return name_column(reader, reader->read[i], error);
    }
    return true;
}

static bool start_leaf(ParquetReader *reader, Leaf *leaf, UNUSED int64_t *rows, Error *error) {
    ThriftValue encoded = {THRIFT_STRUCT, .bytes = reader->chunks[leaf->pages.field->first_leaf]};
    ThriftStruct chunk = thrift_fields(encoded);
    return pages_start(&leaf->pages, &chunk, error);
}

static bool fill_leaf(ParquetReader *reader, Leaf *leaf, int64_t *rows, Error *error) {
    int64_t entries = MAX(BLOCK_ENTRIES / reader->leaf_count, LEAST_ENTRIES);
    if (!leaf_fill(leaf, leaf->pages.field->repetition ? entries : MIN(entries, MOST_ROWS), error))
        return false;
    *rows = MIN(*rows, leaf->whole_rows);
    return *rows > 0 || DAMAGED(error, "it has fewer rows than the footer says");
}

static bool drop_rows(UNUSED ParquetReader *reader, Leaf *leaf, int64_t *rows, UNUSED Error *error) {
    leaf_drop_rows(leaf, *rows);
    return true;
}

static bool finish_leaf(UNUSED ParquetReader *reader, Leaf *leaf, UNUSED int64_t *rows, Error *error) {
    return (leaf->entries == 0 && leaf->pages.entries_left == 0) ||
           DAMAGED(error, "it has more rows than the footer says");
}

static bool repeat_constant(ParquetReader *reader, int64_t column, int64_t rows, Error *error) {
    Cell *cells = cell_pool_take(&reader->pool, rows * (int64_t)sizeof *cells, error);
    for (int64_t row = 0; cells && row < rows; row++)
        cells[row] = reader->columns.constants[column];
    reader->block[column] = (CellColumn){.cells = cells};
    return cells != NULL;
}

static bool add_block(ParquetReader *reader, int64_t rows, Error *error) {
    cell_pool_clear(&reader->pool);
    for (const int64_t *read = reader->read; read < reader->read + reader->read_count; read++) {
        const ParquetColumn *column = &reader->columns.items[*read];
        if (!(column->top ? column_assemble(column, rows, &reader->pool, &reader->block[*read], error)
                          : repeat_constant(reader, *read, rows, error)))
            return name_column(reader, *read, error);
    }
    return page_file_count(&reader->file, rows, error) &&
           records_add_columns(&reader->records, reader->block, rows, error);
}

static bool find_chunks(ParquetReader *reader, ThriftValue list, Error *error) {
    bool ok = list.number == reader->root.end_leaf;
    for (int64_t i = 0; ok && i < list.number; i++) {
        const char *start = list.bytes.text;
        ok = thrift_take_struct(&list.bytes, &(ThriftStruct){0});
        reader->chunks[i] = ok ? span_between(start, list.bytes.text) : (Span){0};
    }
    return ok || DAMAGED(error, "a row group has other columns than the file");
}

static bool read_row_group(ParquetReader *reader, const ThriftStruct *group, Error *error) {
    int64_t left = group->field[GROUP_ROWS].number;
    if (left <= 0)
        return left == 0 || DAMAGED(error, "a row group's number of rows is wrong");
    if (!find_chunks(reader, group->field[GROUP_COLUMNS], error) || !for_each_leaf(reader, start_leaf, NULL, error))
        return false;
    while (left > 0) {
        int64_t rows = MIN(left, MOST_ROWS);
        if (!for_each_leaf(reader, fill_leaf, &rows, error) || !add_block(reader, rows, error) ||
            !for_each_leaf(reader, drop_rows, &rows, error))
            return false;
        left -= rows;
    }
    return for_each_leaf(reader, finish_leaf, NULL, error);
}

static bool read_file(ParquetReader *reader, Extent whole, Error *error) {
    ThriftStruct footer, group;
    if (!read_footer(reader, whole, &footer, error) || !schema_read(footer.field[FILE_SCHEMA], &reader->root, error) ||
        !open_columns(reader, error))
        return false;
    ThriftValue groups = footer.field[FILE_ROW_GROUPS];
    for (int64_t i = 0; i < groups.number; i++)
        if (!(thrift_take_struct(&groups.bytes, &group) ? read_row_group(reader, &group, error)
                                                        : DAMAGED(error, "its list of row groups is wrong")))
            return false;
    if (reader->records.rows != footer.field[FILE_ROWS].number)
        return DAMAGED(error, "its row groups do not add up to its number of rows");
    return records_finish(&reader->records, error);
}

static bool parquet_load(Source *source, Error *error) {
    ParquetReader reader = {.records = {source, .style = {'.', .no_grouping = true}}, .file.options = source->options};
    bool ok = read_file(&reader, source->bytes, error);
    records_close(&reader.records);
    parquet_columns_free(&reader.columns);
    schema_free(&reader.root);
    codecs_free(&reader.file.codecs);
    cell_pool_free(&reader.pool);
    free(reader.file.packed.bytes);
    free(reader.footer.bytes);
    free(reader.read);
    free(reader.chunks);
    free(reader.block);
    return ok;
}

const Format parquet_format = {{".parquet", ".parq", ".pq"}, is_parquet, parquet_load};
