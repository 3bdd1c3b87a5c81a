#include "runtime/api/given_table.h"

#include "common/macros.h"
#include "runtime/api/views.h"
#include "runtime/data/formats/arrays/arrays.h"
#include "runtime/data/loading/records.h"

#include <stdlib.h>

enum { BLOCK_ROWS = 512 };

typedef struct {
    Source *source;
    Pool *pool;
    int64_t count, rows;
    Span *names;
    View *views;
    CellColumn *block;
    bool *is_taken; // by target: it has had an array
} Columns;

static bool check_column(Columns *columns, int64_t index, const dlc_array *array, Error *error) {
    View *view = &columns->views[index];
    if (!view_of(array, view, error))
        return false;
    if (view->rank == 0)
        return FAIL(error, "it has no axis for the rows");
    if (view->type == DLC_TYPE_BYTES)
        return FAIL(error, "DLC_TYPE_BYTES is for the rows of a column whose type is DLC_TYPE_ARRAY");
    columns->rows = columns->views[0].shape[0];
    return view->shape[0] == columns->rows || FAIL(error, "it has %jd rows, but %s has %jd", view->shape[0],
                                                   describe_span(columns->names[0]).text, columns->rows);
}

static bool check_columns(Columns *columns, const dlc_table *table, Error *error) {
    for (int64_t i = 0; i < table->count; i++) {
        if (!table->columns[i].name)
            return FAIL(error, "column %jd has no name", i + 1);
        columns->names[i] = span_of(table->columns[i].name);
        if (!check_column(columns, i, &table->columns[i].array, error))
            return FAIL_WITHIN(error, "column %s: ", describe_span(columns->names[i]).text);
    }
    return true;
}

// The array of numbers that has all of a target's values, or -1. Binding the columns reports any doubt.
static int64_t find_array(const Columns *columns, const Target *target) {
    Selection selection = {0};
    Error ignored;
    int64_t index = -1;
    bool is_sure = target->tensor && source_offers(columns->source, target) &&
                   select_columns(target, columns->names, columns->count, &selection, &ignored);
    if (is_sure && selection.count == 1 && !selection.for_reader)
        index = selection.columns[0];
    else if (is_sure && selection.count == 0 && !target->plain_reader)
        select_array(columns->source, target, columns->names, columns->count, &index, &ignored);
    free(selection.columns);
    return index >= 0 && api_type_is_number(columns->views[index].type) ? index : -1;
}

static bool add_array(const Columns *columns, Target *target, const View *view, Error *error) {
    const void *values = view_dense(view, columns->pool, error);
    Store *store = values ? store_over_bytes(values, view_bytes(view), error) : NULL;
    if (!store)
        return false;
    Array array = {view->element, view->rank, .data = store_extent(store)};
    memcpy(array.dims, view->shape, sizeof view->shape);
    bool ok = array_add(columns->source, target, &array, error);
    store_release(store);
    return ok;
}

static bool add_arrays(const Columns *columns, Error *error) {
    const Dataset *dataset = columns->source->dataset;
    for (int64_t i = 0; i < dataset->target_count; i++) {
        Target *target = &dataset->targets[i];
        int64_t index = find_array(columns, target);
        bool wanted = false;
        columns->is_taken[i] = index >= 0;
        if (index >= 0 && !source_claim(columns->source, target, &wanted, error))
            return false;
        if (wanted && !add_array(columns, target, &columns->views[index], error))
            return FAIL_WITHIN(error, "column %s: ", describe_span(columns->names[index]).text);
    }
    return true;
}

static bool make_cells(const View *view, int64_t first, int64_t rows, Pool *pool, CellColumn *column, Error *error) {
    View slice = view_slice(view, first, rows);
    if (view->rank == 1 && api_type_is_number(view->type)) {
        *column = (CellColumn){.numbers = view_dense(&slice, pool, error), view->element, .width = 1};
        return column->numbers != NULL;
    }
    Cell *cells = pool_take(pool, rows, sizeof *cells, error);
    for (int64_t row = 0; cells && row < rows; row++)
        if (!view_cell(&slice, row, pool, &cells[row], error))
            return FAIL_WITHIN(error, "row %jd: ", first + row + 1);
    *column = (CellColumn){.cells = cells};
    return cells != NULL;
}

static bool add_block(const Columns *columns, Records *records, int64_t first, Error *error) {
    int64_t rows = MIN(BLOCK_ROWS, columns->rows - first);
    Pool pool = {0};
    bool ok = true;
    for (int64_t i = 0; ok && i < columns->count; i++)
        ok = !records_read_column(records, i) ||
             make_cells(&columns->views[i], first, rows, &pool, &columns->block[i], error) ||
             FAIL_WITHIN(error, "column %s: ", describe_span(columns->names[i]).text);
    ok = ok && records_add_columns(records, columns->block, rows, error);
    pool_free(&pool);
    return ok;
}

static bool add_records(const Columns *columns, Error *error) {
    Records records = {columns->source, .style = {'.', .no_grouping = true}};
    columns->source->is_taken = columns->is_taken;
    bool ok = records_bind(&records, columns->names, columns->count, error);
    for (int64_t first = 0; ok && records.binding_count && first < columns->rows; first += BLOCK_ROWS)
        ok = add_block(columns, &records, first, error);
    ok = ok && records_finish(&records, error);
    records_close(&records);
    return ok;
}

bool given_table_load(Source *source, const void *given, Error *error) {
    const dlc_table *table = ((const GivenTable *)given)->table;
    Pool *pool = ((const GivenTable *)given)->pool;
    if (table->count < 1 || !table->columns)
        return FAIL_AS(error, ERROR_MISSING_COLUMN, "it has no columns");
    Columns columns = {source, pool, .count = table->count};
    return (columns.names = pool_take(pool, table->count, sizeof(Span), error)) &&
           (columns.views = pool_take(pool, table->count, sizeof(View), error)) &&
           (columns.block = pool_take(pool, table->count, sizeof(CellColumn), error)) &&
           (columns.is_taken = pool_take(pool, source->dataset->target_count, sizeof(bool), error)) &&
           check_columns(&columns, table, error) && add_arrays(&columns, error) && add_records(&columns, error);
}
