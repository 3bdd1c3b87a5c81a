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

void binding_count_row(const Binding *binding, RowCount *count) {
    if (count->rows++ == 0)
        count->first = describe_row(binding->records->source, binding->records->rows + 1);
}

bool binding_flush(Binding *binding, Error *error) {
    int64_t rows = binding->pending_rows;
    binding->pending_rows = 0;
    return rows == 0 || column_append(&binding->target->column, binding->pending, rows, error);
}

bool binding_add_row(Binding *binding, Error *error) {
    return ++binding->pending_rows < binding->pending_capacity || binding_flush(binding, error);
}

bool binding_add_values(Binding *binding, Error *error) {
    Target *target = binding->target;
    Column *column = &target->column;
    if (binding->fit.cut)
        binding_count_row(binding, &target->cut_lists);
    if (binding->fit.padded)
        binding_count_row(binding, &target->padded_lists);
    int64_t elements = column->ragged ? row_elements(target->tensor, &binding->fit.shape) : column->row_elements;
    int64_t fitted = elements_encode(binding->values, elements, column->type, binding_next_row(binding));
    if (fitted < elements) {
        binding->item = fitted < binding->selection.count && binding->selection.count > 1 ? fitted : 0;
        return element_refuse(binding->values[fitted], column->type, error);
    }
    bool is_finite = true;
    for (int64_t i = 0; column->type == DLC_F32 && i < elements; i++)
        is_finite &= isfinite(binding->values[i]) != 0;
    if (!is_finite)
        binding_count_row(binding, &target->non_finite);
    if (column->ragged)
        return ragged_column_append(column, binding->pending, &binding->fit.shape, error);
    return binding_add_row(binding, error);
}
