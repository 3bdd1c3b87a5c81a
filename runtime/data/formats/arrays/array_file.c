#include "runtime/data/formats/arrays/array_file.h"

#include "common/macros.h"
#include "runtime/data/compression/expand.h"
#include "runtime/data/formats/arrays/arrays.h"

#include <stdlib.h>

enum { PART_BYTES = 1 << 20 };

static bool drain_column(const Column *column, ValueSink *sink, void *context, Error *error) {
    int64_t step = MAX(PART_BYTES / MAX(column->row_bytes, 1), 1);
    float *values = allocate(step, column->row_bytes, error);
    bool ok = values != NULL;
    for (int64_t row = 0; ok && row < column->rows; row += step) {
        int64_t rows = MIN(step, column->rows - row);
        ok = column_read(column, row, rows, values, error) &&
             sink(context, row * column->row_elements, values, rows * column->row_elements, error);
    }
    free(values);
    return ok;
}

static bool read_array(Store *store, const DlcTensor *tensor, Column *column, Error *error) {
    Array array = {.dims = {1}}; // a scalar is one row
    if (!npy_read_header(store_extent(store), &array, error))
        return false;
    if (array.rank != tensor->rank || memcmp(array.dims, tensor->dims, array.rank * sizeof *array.dims) != 0)
        return FAIL(error, "its shape is %s, but %s is %s",
                    describe_dims(MIN(array.rank, DLC_MAX_RANK), array.dims).text, tensor->name,
                    describe_dims(tensor->rank, tensor->dims).text);
    if (element_is_text(array.element))
        return FAIL(error, "it holds text, not numbers");
    return array_add_rows(&array, true, column, error);
}

bool array_file_read_f32(const char *path, const DlcTensor *tensor, ValueSink *sink, void *context, Error *error) {
    const DataOptions defaults = {0};
    DlcTensor row = {.type = DLC_F32, .rank = MAX(tensor->rank - 1, 0)};
    memcpy(row.dims, tensor->dims + 1, row.rank * sizeof *row.dims);
    Column column = column_new(&row, &defaults);
    Store *store = open_expanded(path, &defaults, error);
    bool ok = store && (read_array(store, tensor, &column, error) || FAIL_WITHIN(error, "%s: ", path)) &&
              drain_column(&column, sink, context, error);
    column_free(&column);
    store_release(store);
    return ok;
}
