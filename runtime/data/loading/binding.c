#include "common/macros.h"
#include "runtime/data/loading/records.h"
#include "runtime/data/storage/ragged_column.h"

enum { PENDING_BYTES = 4096 };

bool binding_allocate_row(Binding *binding, Error *error) {
    const Column *column = &binding->target->column;
    binding->pending_capacity = MAX(PENDING_BYTES / MAX(column->row_bytes, 1), 1);
    return (binding->values = allocate(column->row_elements, sizeof *binding->values, error)) &&
           (binding->pending = allocate(binding->pending_capacity, column->row_bytes, error));
}

void binding_count_row(const Binding *binding, Occurrences *rows) {
    if (rows->count++ == 0)
        rows->first = describe_row(binding->records->source, binding->records->rows + 1);
}

bool binding_flush(Binding *binding, Error *error) {
    int64_t rows = binding->pending_rows;
    binding->pending_rows = 0;
    return rows == 0 || column_append(&binding->target->column, binding->pending, rows, error);
}

bool binding_add_rows(Binding *binding, int64_t count, Error *error) {
    binding->pending_rows += count;
    return binding->pending_rows < binding->pending_capacity || binding_flush(binding, error);
}

// Gives whether all the floats are finite.
static bool round_to_floats(const double *values, int64_t count, float *floats) {
    for (int64_t i = 0; i < count; i++) {
        if (!(fabs(values[i]) <= FLT_MAX))
            return false;
        floats[i] = (float)values[i];
    }
    return true;
}

static bool encode_with_care(Binding *binding, int64_t elements, Error *error) {
    int64_t type = binding->target->column.type;
    int64_t fitted = elements_encode(binding->values, elements, type, binding_next_row(binding));
    if (fitted < elements) {
        binding->item = fitted < binding->selection.count ? fitted : 0;
        return element_refuse(binding->values[fitted], type, error);
    }
    bool is_finite = true;
    for (int64_t i = 0; type == DLC_F32 && i < elements; i++)
        is_finite &= isfinite(binding->values[i]) != 0;
    if (!is_finite)
        binding_count_row(binding, &binding->target->non_finite);
    return true;
}

bool binding_add_values(Binding *binding, Error *error) {
    Target *target = binding->target;
    Column *column = &target->column;
    if (binding->fit.cut)
        binding_count_row(binding, &target->cut_lists);
    if (binding->fit.padded)
        binding_count_row(binding, &target->padded_lists);
    int64_t elements = column->ragged ? row_elements(target->tensor, &binding->fit.shape) : column->row_elements;
    bool is_usual = column->type == DLC_F32 && round_to_floats(binding->values, elements, binding_next_row(binding));
    if (!is_usual && !encode_with_care(binding, elements, error))
        return false;
    if (column->ragged)
        return ragged_column_append(column, binding->pending, &binding->fit.shape, error);
    return binding_add_rows(binding, 1, error);
}
