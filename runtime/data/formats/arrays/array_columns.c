#include "runtime/data/formats/arrays/array_columns.h"

#include "common/macros.h"
#include "runtime/data/loading/records.h"

#include <stdlib.h>

enum { BLOCK_BYTES = 256 << 10 };

// Arrays with as many rows, and `width` columns each.
typedef struct {
    const Array *arrays;
    int64_t count, width;
    int64_t step; // the rows of a block
    char *stored;
    Cell *cells;
    CellColumn *columns;
} Blocks;

// It may change the stored bytes.
static Cell cell_of_element(ElementType type, char *stored) {
    if (element_is_text(type))
        return cell_of(type.kind == ELEMENT_BYTES ? CELL_BYTES : CELL_STRING,
                       spell_element(type, (const uint8_t *)stored, stored, type.bytes));
    for (int i = 0; type.big_endian && i < type.bytes / 2; i++) {
        char byte = stored[i];
        stored[i] = stored[type.bytes - 1 - i];
        stored[type.bytes - 1 - i] = byte;
    }
    return cell_of_numbers(type, stored, 1);
}

static bool read_block(const Blocks *blocks, const Array *array, int64_t first, int64_t rows, char *stored, Cell *cells,
                       Error *error) {
    int64_t bytes = array->element.bytes, width = blocks->width, stripes = array->fortran_order ? width : 1;
    for (int64_t i = 0, size = rows * width * bytes / stripes; i < stripes; i++)
        if (!extent_read(array->data, (i * array->dims[0] + first * width / stripes) * bytes, stored + i * size, size,
                         error))
            return false;
    for (int64_t column = 0; column < width; column++)
        for (int64_t row = 0; row < rows; row++)
            cells[column * blocks->step + row] = cell_of_element(
                array->element, stored + (array->fortran_order ? column * rows + row : row * width + column) * bytes);
    return true;
}

static bool add_blocks(const Blocks *blocks, Records *records, Error *error) {
    for (int64_t i = 0; i < blocks->count * blocks->width; i++)
        blocks->columns[i].cells = blocks->cells + i * blocks->step;
    for (int64_t first = 0; first < blocks->arrays->dims[0]; first += blocks->step) {
        int64_t rows = MIN(blocks->step, blocks->arrays->dims[0] - first);
        char *stored = blocks->stored;
        for (int64_t i = 0; i < blocks->count; stored += rows * blocks->width * blocks->arrays[i++].element.bytes)
            if (!read_block(blocks, &blocks->arrays[i], first, rows, stored, blocks->cells + i * blocks->step, error))
                return false;
        if (!records_add_columns(records, blocks->columns, rows, error))
            return false;
    }
    return records_finish(records, error);
}

static bool check_shape(const Array *array, int64_t rows, int64_t width, Error *error) {
    int64_t sizes[ARRAY_MAX_RANK], long_axes = array->rank ? without_ones(array->dims + 1, array->rank - 1, sizes) : 0;
    if (array->rank > 0 && array->dims[0] == rows && long_axes <= 1 && (long_axes ? *sizes : 1) == width)
        return true;
    return FAIL(error, "its shape is %s, but it should have %jd rows of %jd",
                describe_dims(MIN(array->rank, DLC_MAX_RANK), array->dims).text, rows, width);
}

static bool add_arrays(Source *source, Target *target, Blocks blocks, Error *error) {
    int64_t columns = blocks.count * blocks.width, row_bytes = 0;
    for (int64_t i = 0; i < blocks.count; i++)
        row_bytes += blocks.width * blocks.arrays[i].element.bytes;
    blocks.step = MAX(BLOCK_BYTES / (row_bytes + columns * (int64_t)sizeof(Cell)), 1);
    Records records = {source, .style = {'.', .no_grouping = true}};
    bool ok = (blocks.stored = allocate(blocks.step, row_bytes, error)) &&
              (blocks.cells = allocate(blocks.step * columns, sizeof(Cell), error)) &&
              (blocks.columns = allocate(columns, sizeof(CellColumn), error)) &&
              records_bind_in_order(&records, target, error) && add_blocks(&blocks, &records, error);
    records_close(&records);
    free(blocks.stored);
    free(blocks.cells);
    free(blocks.columns);
    return ok;
}

bool array_columns_add(Source *source, Target *target, const Array *array, Error *error) {
    int64_t width = target->reader->column_count;
    return check_shape(array, array->dims[0], width, error) &&
           add_arrays(source, target, (Blocks){array, 1, .width = width}, error);
}

bool array_columns_gather(Source *source, Target *target, const ArrayFolder *folder, const Selection *selection,
                          Error *error) {
    Array *arrays = allocate(selection->count, sizeof *arrays, error);
    bool ok = arrays != NULL;
    for (int64_t i = 0; ok && i < selection->count; i++)
        ok = (folder->open(folder->context, selection->columns[i], &arrays[i], error) &&
              check_shape(&arrays[i], arrays->dims[0], 1, error)) ||
             FAIL_WITHIN(error, "array %s: ", describe_span(folder->names[selection->columns[i]]).text);
    ok = ok && add_arrays(source, target, (Blocks){arrays, selection->count, .width = 1}, error);
    for (int64_t i = 0; arrays && i < selection->count; i++)
        store_release(arrays[i].data.store);
    free(arrays);
    return ok;
}
