#include "runtime/data/storage/column.h"

#include "common/base/tensor.h"
#include "common/bytes/bytes.h"
#include "common/macros.h"
#include "runtime/data/values/row_shape.h"

#include <stdlib.h>
#include <string.h>

enum { READ_BYTES = 32 << 10, DECODED_AT_ONCE = 512 };

Column column_new(const DlcTensor *tensor, const DataOptions *options) {
    return (Column){.type = tensor->type,
                    .row_elements = dlc_tensor_elements(tensor),
                    .row_bytes = dlc_tensor_bytes(tensor),
                    .options = options,
                    .ragged = tensor_is_ragged(tensor) ? tensor : NULL};
}

void column_free(Column *column) {
    for (int64_t i = 0; i < column->segment_count; i++)
        store_release(column->segments[i].store);
    store_release(column->scratch);
    free(column->segments);
    free(column->resident);
    if (column->places)
        column_free(column->places);
    free(column->places);
}

bool column_refer(Column *column, Segment segment, Error *error) {
    if (!RESERVE(column->segments, column->segment_capacity, column->segment_count + 1, error))
        return false;
    segment.first_row = column->rows;
    if (segment.store)
        store_retain(segment.store);
    column->segments[column->segment_count++] = segment;
    column->rows += segment.rows;
    return true;
}

bool column_append(Column *column, const void *rows, int64_t count, Error *error) {
    return column_append_bytes(column, rows, count, count * column->row_bytes, error);
}

bool column_append_bytes(Column *column, const void *rows, int64_t count, int64_t bytes, Error *error) {
    if (!column->scratch && !(column->scratch = store_new(&column->options->files, error)))
        return false;
    if (column->segment_count == 0 || column->segments[column->segment_count - 1].store != column->scratch) {
        Segment segment = {column->scratch, store_size(column->scratch), .element = element_type_of(column->type)};
        if (!column_refer(column, segment, error))
            return false;
    }
    column->segments[column->segment_count - 1].rows += count;
    column->rows += count;
    return store_append(column->scratch, rows, bytes, error);
}

bool column_defer(Column *column, int64_t number, Error *error) {
    Segment *last = column->segment_count ? &column->segments[column->segment_count - 1] : NULL;
    if (!last || last->store || last->offset + last->rows != number)
        return column_refer(column, (Segment){.offset = number, .rows = 1}, error);
    last->rows++;
    column->rows++;
    return true;
}

// Adds rows [first, end) of the column that the segment belongs to.
static bool refer_to_part(Column *column, Segment segment, int64_t first, int64_t end, Error *error) {
    int64_t row_step = segment.store ? column->row_elements * segment.element.bytes : 1;
    segment.offset += (first - segment.first_row) * row_step;
    segment.rows = end - first;
    return segment.rows == 0 || column_refer(column, segment, error);
}

bool column_remove_rows(Column *column, const int64_t *rows, int64_t count, Error *error) {
    Column whole = *column;
    *column = (Column){whole.type,
                       whole.row_elements,
                       whole.row_bytes,
                       .options = whole.options,
                       .ragged = whole.ragged,
                       .places = whole.places,
                       .ragged_bytes = whole.ragged_bytes};
    whole.places = NULL;
    bool ok = !column->places || column_remove_rows(column->places, rows, count, error);
    for (int64_t i = 0, removed = 0; ok && i < whole.segment_count; i++) {
        Segment segment = whole.segments[i];
        int64_t first = segment.first_row, end = first + segment.rows;
        for (; ok && removed < count && rows[removed] < end; removed++) {
            ok = refer_to_part(column, segment, first, rows[removed], error);
            first = rows[removed] + 1;
        }
        ok = ok && refer_to_part(column, segment, first, end, error);
    }
    column_free(&whole);
    return ok;
}

bool segment_convert(const Segment *segment, int64_t first, int64_t count, int64_t dlc_type, void *target,
                     int64_t *refused, Error *error) {
    int64_t stored_bytes = segment->element.bytes, target_bytes = dlc_type_bytes(dlc_type);
    int64_t offset = segment->offset + first * stored_bytes, per_read = READ_BYTES / stored_bytes;
    if (element_is_native(segment->element, dlc_type))
        return store_read(segment->store, offset, target, count * stored_bytes, error);
    char stored[READ_BYTES];
    double values[DECODED_AT_ONCE];
    for (int64_t done = 0; done < count; done += DECODED_AT_ONCE) {
        if (done % per_read == 0 && !store_read(segment->store, offset + done * stored_bytes, stored,
                                                MIN(per_read, count - done) * stored_bytes, error))
            return false;
        int64_t part = MIN(DECODED_AT_ONCE, count - done);
        elements_decode(segment->element, stored + done % per_read * stored_bytes, part, values);
        int64_t fitted = elements_encode(values, part, dlc_type, (char *)target + done * target_bytes);
        if (fitted < part) {
            *refused = first + done + fitted;
            return element_refuse(values[fitted], dlc_type, error);
        }
    }
    return true;
}

bool segment_read(const Segment *segment, int64_t first, int64_t count, int64_t dlc_type, void *target, Error *error) {
    int64_t refused = -1;
    if (!segment->store || segment_convert(segment, first, count, dlc_type, target, &refused, error))
        return true;
    if (refused >= 0)
        error_format_prefix(error, "a data file has changed since it was opened: ");
    return false;
}

const Segment *column_find_segment(const Column *column, int64_t row) {
    int64_t low = 0, high = column->segment_count - 1;
    while (low < high) {
        int64_t middle = (low + high + 1) / 2;
        if (column->segments[middle].first_row <= row)
            low = middle;
        else
            high = middle - 1;
    }
    return &column->segments[low];
}

int64_t column_deferred_number(const Column *column, int64_t row) {
    const Segment *segment = column_find_segment(column, row);
    return segment->store ? -1 : segment->offset + row - segment->first_row;
}

bool column_read(const Column *column, int64_t first_row, int64_t count, void *target, Error *error) {
    if (column->resident) {
        memcpy(target, column->resident + first_row * column->row_bytes, count * column->row_bytes);
        return true;
    }
    for (int64_t done = 0; done < count;) {
        const Segment *segment = column_find_segment(column, first_row + done);
        int64_t row = first_row + done - segment->first_row, part = MIN(count - done, segment->rows - row);
        if (!segment_read(segment, row * column->row_elements, part * column->row_elements, column->type,
                          (char *)target + done * column->row_bytes, error))
            return false;
        done += part;
    }
    return true;
}

bool column_gather(const Column *column, const int64_t *rows, int64_t count, void *target, Error *error) {
    for (int64_t i = 0; i < count && column->resident; i++) // so that the misses of the cache overlap
        __builtin_prefetch(column->resident + rows[i] * column->row_bytes, 0, 1);
    for (int64_t i = 0; i < count; i++)
        if (!column_read(column, rows[i], 1, (char *)target + i * column->row_bytes, error))
            return false;
    return true;
}

void column_will_gather(const Column *column, const int64_t *rows, int64_t count) {
    for (int64_t i = 0; i < count && !column->resident; i++) {
        const Segment *segment = column_find_segment(column, rows[i]);
        int64_t bytes = column->row_elements * segment->element.bytes;
        if (segment->store)
            store_will_read(segment->store, segment->offset + (rows[i] - segment->first_row) * bytes, bytes);
    }
}

double column_resident_bytes(const Column *column) {
    if (column->ragged)
        return (double)column->ragged_bytes + column_resident_bytes(column->places);
    return (double)column->row_bytes * (double)column->rows;
}

bool column_make_resident(Column *column, Error *error) {
    char *rows = allocate(column->rows, column->row_bytes, error);
    if (!rows || !column_read(column, 0, column->rows, rows, error)) {
        free(rows);
        return false;
    }
    column->resident = rows;
    return true;
}
