#include "runtime/api/views.h"

#include "common/macros.h"

enum { MICROSECONDS_PER_SECOND = 1000000 };

bool view_of(const dlc_array *array, View *view, Error *error) {
    *view = (View){array->type, .element_bytes = api_type_bytes(array->type), array->rank, .values = array->values};
    if (!view->element_bytes)
        return FAIL(error, "its type, %d, is none of the DLC_TYPE constants", array->type);
    if (array->rank < 0 || array->rank > DLC_API_MAX_RANK)
        return FAIL(error, "it has %d axes, and may have up to %d", array->rank, DLC_API_MAX_RANK);
    if (api_type_is_number(view->type))
        view->element = api_type_element(view->type);
    int64_t bytes = view->element_bytes;
    for (int64_t axis = view->rank - 1; axis >= 0; axis--) {
        view->shape[axis] = array->shape[axis];
        view->strides[axis] = array->strides ? array->strides[axis] : bytes;
        if (view->shape[axis] < 0 || __builtin_mul_overflow(bytes, MAX(view->shape[axis], 1), &bytes))
            return FAIL(error, "its axis %jd cannot have the size %jd", axis, view->shape[axis]);
    }
    if (!view->values && view_bytes(view))
        return FAIL(error, "its values are NULL");
    view->values = view->values ? view->values : "";
    return true;
}

int64_t view_bytes(const View *view) {
    int64_t bytes = view->element_bytes;
    for (int64_t axis = 0; axis < view->rank; axis++)
        bytes *= view->shape[axis];
    return bytes;
}

View view_slice(const View *view, int64_t first, int64_t count) {
    View slice = *view;
    slice.values += first * view->strides[0];
    slice.shape[0] = count;
    return slice;
}

// The first axis from which on the values lie in one piece, of `*bytes` bytes.
static int64_t first_dense_axis(const View *view, int64_t *bytes) {
    int64_t axis = view->rank;
    for (*bytes = view->element_bytes; axis > 0; *bytes *= view->shape[--axis])
        if (view->shape[axis - 1] != 1 && view->strides[axis - 1] != *bytes)
            break;
    return axis;
}

typedef struct {
    int64_t dense_axis, piece_bytes;
    char *next;
} Gathering;

static void gather(const View *view, int64_t axis, const char *values, Gathering *gathering) {
    for (int64_t i = 0; i < view->shape[axis]; i++, values += view->strides[axis]) {
        if (axis + 1 < gathering->dense_axis)
            gather(view, axis + 1, values, gathering);
        else
            gathering->next = mempcpy(gathering->next, values, gathering->piece_bytes);
    }
}

const void *view_dense(const View *view, Pool *pool, Error *error) {
    Gathering gathering;
    gathering.dense_axis = first_dense_axis(view, &gathering.piece_bytes);
    if (gathering.dense_axis == 0 || view_bytes(view) == 0)
        return view->values;
    char *copy = gathering.next = pool_take(pool, view_bytes(view), 1, error);
    if (copy)
        gather(view, 0, view->values, &gathering);
    return copy;
}

static bool whole_cell(const View *view, Pool *pool, Cell *cell, Error *error);

static bool row_cell(const dlc_array *row, Pool *pool, Cell *cell, Error *error) {
    View view;
    if (row->type == DLC_TYPE_ARRAY)
        return FAIL(error, "a row cannot have the type DLC_TYPE_ARRAY");
    return !row->type || (view_of(row, &view, error) && whole_cell(&view, pool, cell, error));
}

// An element need not be aligned.
static bool element_cell(const View *view, Pool *pool, Cell *cell, Error *error) {
    union {
        const char *text;
        int64_t time;
        dlc_array row;
    } element;
    memcpy(&element, view->values, view->element_bytes);
    *cell = (Cell){.kind = CELL_NULL};
    if (view->type == DLC_TYPE_ARRAY)
        return row_cell(&element.row, pool, cell, error);
    if (view->type == DLC_TYPE_TIME && element.time != INT64_MIN)
        *cell = (Cell){.time = instant_of_units(element.time, MICROSECONDS_PER_SECOND), .kind = CELL_TIME};
    else if (view->type != DLC_TYPE_TIME && element.text)
        *cell = cell_of(view->type == DLC_TYPE_TEXT ? CELL_STRING : CELL_JSON, span_of(element.text));
    return true;
}

static bool whole_cell(const View *view, Pool *pool, Cell *cell, Error *error) {
    if (view->rank <= 1 && (api_type_is_number(view->type) || view->type == DLC_TYPE_BYTES)) {
        const char *values = view_dense(view, pool, error);
        *cell = view->type == DLC_TYPE_BYTES ? cell_of(CELL_BYTES, (Span){values, view_bytes(view)})
                                             : cell_of_numbers(view->element, values, view->rank ? view->shape[0] : 1);
        return values != NULL;
    }
    if (view->rank == 0)
        return element_cell(view, pool, cell, error);
    Cell *items = pool_take(pool, view->shape[0], sizeof *items, error);
    for (int64_t i = 0; items && i < view->shape[0]; i++)
        if (!view_cell(view, i, pool, &items[i], error))
            return false;
    *cell = (Cell){.list = {items, view->shape[0]}, .kind = CELL_LIST};
    return items != NULL;
}

bool view_cell(const View *view, int64_t index, Pool *pool, Cell *cell, Error *error) {
    View item = view_slice(view, index, 1);
    item.rank--;
    memcpy(item.shape, view->shape + 1, item.rank * sizeof *item.shape);
    memcpy(item.strides, view->strides + 1, item.rank * sizeof *item.strides);
    return whole_cell(&item, pool, cell, error);
}
