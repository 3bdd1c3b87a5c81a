#include "runtime/data/formats/arrays/ragged_array.h"

#include "common/bytes/bounds.h"
#include "common/macros.h"
#include "runtime/data/storage/ragged_column.h"
#include "runtime/data/values/list.h"

#include <stdlib.h>

// `have` has a size for each of the tensor's axes, or with `skips_ones` for all but those that are fixed at 1.
static bool match_axes(const int64_t *have, int64_t count, const DlcTensor *tensor, bool skips_ones, RowShape *shape) {
    int64_t matched = 0;
    *shape = row_bounds(tensor);
    for (int64_t axis = 0; axis < tensor->rank; axis++) {
        bool is_ragged = axis_is_ragged(tensor, axis);
        if (skips_ones && !is_ragged && tensor->dims[axis] == 1)
            continue;
        if (matched == count || (!is_ragged && have[matched] != tensor->dims[axis]))
            return false;
        shape->dims[axis] = have[matched++];
    }
    return matched == count;
}

static bool match_flat(int64_t count, const DlcTensor *tensor, RowShape *shape) {
    ListFit fit;
    Error ignored;
    if (!list_fit_flat(count, tensor, &fit, &ignored))
        return false;
    *shape = fit.shape;
    for (int64_t axis = 0; fit.cut && axis < tensor->rank; axis++)
        if (axis_is_ragged(tensor, axis))
            shape->dims[axis] = count / (dlc_tensor_elements(tensor) / tensor->dims[axis]);
    return true;
}

bool ragged_array_fits(const Array *array, const DlcTensor *tensor, RowShape *shape) {
    const int64_t *dims = array->dims + 1;
    int64_t rank = array->rank - 1, long_dims[ARRAY_MAX_RANK], long_rank = without_ones(dims, rank, long_dims);
    if (rank == tensor->rank && match_axes(dims, rank, tensor, false, shape))
        return true;
    if (match_axes(dims, rank, tensor, true, shape) || match_axes(long_dims, long_rank, tensor, true, shape))
        return true;
    return rank == 1 && match_flat(*dims, tensor, shape);
}

static bool copy_rows(const Column *whole, const RowShape *shape, const RowShape *kept, Column *column, Error *error) {
    void *row = allocate(1, whole->row_bytes, error), *cut = allocate(1, row_bytes(column->ragged, kept), error);
    bool ok = row && cut;
    for (int64_t i = 0; ok && i < whole->rows; i++) {
        if (!(ok = column_read(whole, i, 1, row, error)))
            break;
        row_copy(column->ragged, &(RowView){row, *shape, *shape}, kept, 0, cut);
        ok = ragged_column_append(column, cut, kept, error);
    }
    free(row);
    free(cut);
    return ok;
}

// The rows are first taken as those of an input with just their sizes.
bool ragged_array_add(const Source *source, Target *target, const Array *array, const RowShape *shape, bool in_place,
                      Error *error) {
    const DlcTensor *tensor = target->tensor;
    DlcTensor fixed = {.type = tensor->type, .rank = tensor->rank};
    memcpy(fixed.dims, shape->dims, sizeof fixed.dims);
    if (dlc_tensor_elements(&fixed) == 0 && array->dims[0] > DATA_MAX_COLUMNS) // which take no room in the file
        return FAIL(error, "it has %jd rows, all empty", array->dims[0]);
    RowShape kept = *shape, bounds = row_bounds(tensor);
    bool is_cut = row_shape_cut(tensor, &kept, &bounds);
    if (is_cut && target->cut_lists.count == 0)
        target->cut_lists.first = describe_row(source, 1);
    target->cut_lists.count += is_cut ? array->dims[0] : 0;
    Column whole = column_new(&fixed, source->options);
    bool stays = in_place && !is_cut && !array->fortran_order;
    bool ok = array_add_rows(array, true, &whole, error) &&
              (stays ? ragged_column_refer(&target->column, whole.segments[0], shape, error)
                     : copy_rows(&whole, shape, &kept, &target->column, error));
    column_free(&whole);
    return ok;
}
