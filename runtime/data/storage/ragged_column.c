#include "runtime/data/storage/ragged_column.h"

#include "common/macros.h"

#include <stdlib.h>
#include <string.h>

// A row of `places`, which stores only as many of the shape's axes as the tensor has.
typedef struct {
    int64_t offset; // in the segment's store, or among the resident values
    RowShape shape;
} RowPlace;

static bool add_place(Column *column, int64_t offset, const RowShape *shape, Error *error) {
    if (!column->places) {
        if (!(column->places = allocate(1, sizeof *column->places, error)))
            return false;
        DlcTensor place = {.type = DLC_I64, .rank = 1, .dims = {1 + column->ragged->rank}};
        *column->places = column_new(&place, column->options);
    }
    column->ragged_bytes += row_bytes(column->ragged, shape);
    return column_append(column->places, &(RowPlace){offset, *shape}, 1, error);
}

bool ragged_column_append(Column *column, const void *values, const RowShape *shape, Error *error) {
    return add_place(column, column->scratch ? store_size(column->scratch) : 0, shape, error) &&
           column_append_bytes(column, values, 1, row_bytes(column->ragged, shape), error);
}

bool ragged_column_refer(Column *column, Segment segment, const RowShape *shape, Error *error) {
    int64_t stored_bytes = row_elements(column->ragged, shape) * segment.element.bytes;
    for (int64_t row = 0; row < segment.rows; row++)
        if (!add_place(column, segment.offset + row * stored_bytes, shape, error))
            return false;
    return column_refer(column, segment, error);
}

bool ragged_column_defer(Column *column, int64_t number, const RowShape *shape, Error *error) {
    return add_place(column, 0, shape, error) && column_defer(column, number, error);
}

bool ragged_column_read(const Column *column, int64_t row, void *target, RowShape *shape, Error *error) {
    RowPlace place = {0};
    if (!column_read(column->places, row, 1, &place, error))
        return false;
    *shape = place.shape;
    if (target && column->resident)
        memcpy(target, column->resident + place.offset, row_bytes(column->ragged, shape));
    if (!target || column->resident)
        return true;
    Segment segment = *column_find_segment(column, row);
    segment.offset = place.offset;
    return segment_read(&segment, 0, row_elements(column->ragged, shape), column->type, target, error);
}

bool ragged_column_make_resident(Column *column, Error *error) {
    char *values = allocate(column->ragged_bytes, 1, error);
    bool ok = values && column_make_resident(column->places, error);
    for (int64_t row = 0, offset = 0; ok && row < column->rows; row++) {
        RowShape shape = {0};
        ok = ragged_column_read(column, row, values + offset, &shape, error);
        memcpy(column->places->resident + row * column->places->row_bytes, &offset, sizeof offset);
        offset += row_bytes(column->ragged, &shape);
    }
    column->resident = values;
    return ok;
}
