#include "runtime/data/formats/arrays/arrays.h"

#include "common/bytes/bytes.h"
#include "common/bytes/unicode.h"
#include "common/macros.h"
#include "runtime/data/formats/arrays/array_columns.h"
#include "runtime/data/formats/arrays/ragged_array.h"
#include "runtime/data/loading/selection.h"
#include "runtime/data/values/number.h"

#include <stdlib.h>
#include <utf8proc.h>

enum {
    BLOCK_BYTES = 1 << 20,
    MAX_FILES_IN_PLACE = 256, // each stays open; further ones are copied to the cache
};

bool array_check_size(const Array *array, Error *error) {
    int64_t bytes = array->element.bytes;
    bool is_empty = false, overflows = false;
    for (int64_t axis = 0; axis < array->rank; axis++) {
        is_empty |= array->dims[axis] == 0;
        overflows |= __builtin_mul_overflow(bytes, MAX(array->dims[axis], 1), &bytes);
    }
    if (overflows)
        return FAIL(error, "it is damaged: its shape is impossibly large");
    bytes = is_empty ? 0 : bytes;
    if (bytes == array->data.size)
        return true;
    return FAIL(error, "it is %s: the shape %s needs %jd bytes of data, and there are %jd",
                bytes > array->data.size ? "cut short" : "damaged, or holds more than one array",
                describe_dims(MIN(array->rank, DLC_MAX_RANK), array->dims).text, bytes, array->data.size);
}

int64_t without_ones(const int64_t *dims, int64_t rank, int64_t *kept) {
    int64_t count = 0;
    for (int64_t axis = 0; axis < rank; axis++)
        if (dims[axis] != 1)
            kept[count++] = dims[axis];
    return count;
}

// Axes of size 1 do not matter, and a flat row serves for any shape of its size, or the other way round.
// [32, 32, 3] for [3, 32, 32] is refused, since it would scramble the values.
static bool rows_fit(const Array *array, const Target *target) {
    int64_t have[ARRAY_MAX_RANK], want[DLC_MAX_RANK], elements = 1;
    int64_t have_rank = without_ones(array->dims + 1, array->rank - 1, have);
    for (int64_t axis = 0; axis < have_rank; axis++)
        elements *= have[axis];
    if (!target->tensor)
        return have_rank == 0;
    int64_t want_rank = without_ones(target->tensor->dims, target->tensor->rank, want);
    return elements == target->column.row_elements &&
           (have_rank <= 1 || want_rank <= 1 ||
            (have_rank == want_rank && memcmp(have, want, have_rank * sizeof *have) == 0));
}

// Where a row's element, counted in row-major order, comes in Fortran's.
static int64_t fortran_position(const Array *array, int64_t element) {
    int64_t position = 0;
    for (int64_t axis = array->rank - 1; axis > 0; axis--) {
        position = position * array->dims[axis] + element % array->dims[axis];
        element /= array->dims[axis];
    }
    return position;
}

// Some rows of an array, on their way into a column.
typedef struct {
    int64_t first_row, rows;
    char *values;
    char *stripe; // for Fortran order: one element of each row
} Block;

static void name_element(const Column *column, int64_t row, int64_t element, Error *error) {
    if (column->row_elements == 1)
        error_format_prefix(error, "row %jd: ", row + 1);
    else
        error_format_prefix(error, "row %jd, column %jd: ", row + 1, element + 1);
}

static bool read_block(const Segment *segment, const Column *column, const Block *block, Error *error) {
    int64_t refused = -1, width = column->row_elements;
    if (segment_convert(segment, block->first_row * width, block->rows * width, column->type, block->values, &refused,
                        error))
        return true;
    if (refused >= 0)
        name_element(column, refused / width, refused % width, error);
    return false;
}

static bool read_fortran_block(const Array *array, const Segment *segment, const Column *column, const Block *block,
                               Error *error) {
    int64_t bytes = dlc_type_bytes(column->type);
    for (int64_t element = 0; element < column->row_elements; element++) {
        int64_t start = fortran_position(array, element) * segment->rows, refused = -1;
        if (!segment_convert(segment, start + block->first_row, block->rows, column->type, block->stripe, &refused,
                             error)) {
            if (refused >= 0)
                name_element(column, refused - start, element, error);
            return false;
        }
        for (int64_t row = 0; row < block->rows; row++)
            memcpy(block->values + row * column->row_bytes + element * bytes, block->stripe + row * bytes, bytes);
    }
    return true;
}

bool array_add_rows(const Array *array, bool in_place, Column *column, Error *error) {
    Segment segment = {array->data.store, array->data.offset, array->element, .rows = array->dims[0]};
    bool transposed = array->fortran_order && column->row_elements > 1;
    in_place &= !transposed;
    if (column->row_elements == 0 || (in_place && element_always_converts(array->element, column->type)))
        return column_refer(column, segment, error);
    int64_t step = MIN(MAX(BLOCK_BYTES / column->row_bytes, 1), segment.rows);
    Block block = {.values = allocate(step, column->row_bytes, error),
                   .stripe = allocate(transposed ? step : 0, dlc_type_bytes(column->type), error)};
    bool ok = block.values && block.stripe;
    for (; ok && block.first_row < segment.rows; block.first_row += step) {
        block.rows = MIN(step, segment.rows - block.first_row);
        ok = transposed ? read_fortran_block(array, &segment, column, &block, error)
                        : read_block(&segment, column, &block, error);
        ok = ok && (in_place || column_append(column, block.values, block.rows, error));
    }
    free(block.values);
    free(block.stripe);
    return ok && (!in_place || column_refer(column, segment, error));
}

Span spell_element(ElementType type, const uint8_t *stored, char *text, int64_t room) {
    int64_t length = 0;
    if (type.kind == ELEMENT_BYTES)
        return (Span){(const char *)stored, (int64_t)strnlen((const char *)stored, type.bytes)};
    if (type.kind == ELEMENT_UTF32) {
        for (int at = 0; at < type.bytes; at += 4) {
            int32_t code = (int32_t)(type.big_endian ? load_big(stored + at, 4) : load_little(stored + at, 4));
            if (code != 0)
                length += utf8proc_encode_char(utf8proc_codepoint_valid(code) ? code : REPLACEMENT_CHARACTER,
                                               (uint8_t *)text + length);
        }
    } else if (type.bytes == 8 && type.kind != ELEMENT_FLOAT) {
        uint64_t bits = type.big_endian ? load_big(stored, 8) : load_little(stored, 8);
        length = type.kind == ELEMENT_SIGNED ? snprintf(text, room, "%jd", (int64_t)bits)
                                             : snprintf(text, room, "%ju", bits);
    } else {
        double value;
        elements_decode(type, stored, 1, &value);
        length = snprintf(text, room, "%.17g", value);
    }
    return (Span){text, length};
}

static bool add_text(Source *source, Target *target, Span text, bool is_text, int64_t row, Error *error) {
    if (!target->tensor)
        return source_add_id(source, target, text, is_text, error);
    double number = 0;
    text = span_trim(text);
    if ((target->labels || text.length == 0 ||
         number_scan(text.text, span_end(text), '.', &number) != span_end(text)) &&
        !target_label_number(source, target, text, row + 1, &number, error))
        return false;
    int64_t stored; // room for an element of any type
    if (elements_encode(&number, 1, target->column.type, &stored) == 0)
        return element_refuse(number, target->column.type, error);
    return column_append(&target->column, &stored, 1, error);
}

// For labels, and for ids of any type.
static bool add_texts(Source *source, Target *target, const Array *array, Error *error) {
    ElementType type = array->element;
    int64_t step = MAX(STORE_BUFFER_BYTES / type.bytes, 1), room = type.bytes + 32;
    uint8_t *stored = allocate(step, type.bytes, error);
    char *text = allocate(room, 1, error);
    bool ok = stored && text;
    for (int64_t row = 0; ok && row < array->dims[0]; row++) {
        if (row % step == 0)
            ok =
                extent_read(array->data, row * type.bytes, stored, MIN(step, array->dims[0] - row) * type.bytes, error);
        if (ok && !add_text(source, target, spell_element(type, stored + row % step * type.bytes, text, room),
                            element_is_text(type), row, error))
            ok = FAIL_WITHIN(error, "row %jd: ", row + 1);
    }
    free(stored);
    free(text);
    return ok;
}

bool array_add(Source *source, Target *target, const Array *array, Error *error) {
    if (!target->plain_reader)
        return array_columns_add(source, target, array, error);
    const DlcTensor *ragged = target->column.ragged;
    RowShape shape;
    if (array->rank == 0 || !(ragged ? ragged_array_fits(array, ragged, &shape) : rows_fit(array, target)))
        return FAIL(error, "its shape is %s, but %s is %s",
                    describe_dims(MIN(array->rank, DLC_MAX_RANK), array->dims).text, target->name,
                    target->tensor ? describe_rows(target->tensor).text : "one id a row");
    if (element_is_text(array->element) && !target_is_scalar(target))
        return FAIL(error, "it holds text, but %s is %s", target->name, describe_rows(target->tensor).text);
    if (element_is_text(array->element) || !target->tensor)
        return add_texts(source, target, array, error);
    if (array->dims[0] == 0)
        return true;
    bool in_place = array->data.size > STORE_BUFFER_BYTES && source->dataset->files_in_place < MAX_FILES_IN_PLACE;
    source->dataset->files_in_place += in_place;
    return target_accept_numbers(source, target, error) &&
           (ragged ? ragged_array_add(source, target, array, &shape, in_place, error)
                   : array_add_rows(array, in_place, &target->column, error));
}

bool array_load_alone(Source *source, const Array *array, Error *error) {
    Target *target = source_sole_target(source, error);
    bool wanted = false;
    return target && source_claim(source, target, &wanted, error) &&
           (!wanted || array_add(source, target, array, error));
}

// Sets `is_found` if the folder has the columns of the target's reader.
static bool load_columns(Source *source, Target *target, const ArrayFolder *folder, bool *is_found, Error *error) {
    Selection selection = {0};
    bool wanted = false, ok = select_columns(target, folder->names, folder->count, &selection, error);
    *is_found = ok && selection.count > 0;
    if (*is_found)
        ok = source_claim(source, target, &wanted, error) &&
             (!wanted || array_columns_gather(source, target, folder, &selection, error));
    free(selection.columns);
    return ok || !target->used;
}

static bool load_member(Source *source, Target *target, const ArrayFolder *folder, Error *error) {
    int64_t index = -1;
    bool wanted = false, has_columns = false;
    if (!target->plain_reader && !load_columns(source, target, folder, &has_columns, error))
        return false;
    if (has_columns)
        return true;
    if (!select_array(source, target, folder->names, folder->count, &index, error))
        return !target->used;
    if (index < 0) {
        hint_columns(source, target, folder->names, folder->count);
        return true;
    }
    if (!source_claim(source, target, &wanted, error))
        return false;
    Array array = {0};
    bool ok =
        !wanted || (folder->open(folder->context, index, &array, error) && array_add(source, target, &array, error));
    store_release(array.data.store);
    return ok || FAIL_WITHIN(error, "array %s: ", describe_span(folder->names[index]).text);
}

bool array_load_folder(Source *source, const ArrayFolder *folder, Error *error) {
    Dataset *dataset = source->dataset;
    for (Target *target = dataset->targets; target < dataset->targets + dataset->target_count; target++)
        if (source_offers(source, target) && !load_member(source, target, folder, error))
            return false;
    return source->supplied > 0 || source_refuse_names(source, folder->names, folder->count, "arrays", error);
}
