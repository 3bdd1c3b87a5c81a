#include "runtime/data/values/row_shape.h"

#include "common/macros.h"

#include <string.h>

int count_ragged_axes(const DlcTensor *tensor) {
    int count = 0;
    for (int64_t axis = 0; axis < tensor->rank; axis++)
        count += axis_is_ragged(tensor, axis);
    return count;
}

Description describe_bounds(const DlcTensor *tensor) {
    DlcTensor largest = *tensor;
    largest.shape_text = NULL;
    return describe_rows(&largest);
}

RowShape row_bounds(const DlcTensor *tensor) {
    RowShape shape;
    memcpy(shape.dims, tensor->dims, sizeof shape.dims);
    return shape;
}

// (height - 4) * (width - 4) is positive for a tiny image too.
static bool has_empty_factor(const DlcSizes *sizes, const int64_t *variables, int64_t number) {
    const DlcVariable *variable = &sizes->variables[number];
    if (variables[number] <= 0)
        return true;
    return variable->kind == DLC_VARIABLE_PRODUCT &&
           (has_empty_factor(sizes, variables, variable->operands.terms[0].variable) ||
            has_empty_factor(sizes, variables, variable->operands.terms[1].variable));
}

RowShape row_shape_at(const DlcTensor *tensor, const DlcSizes *sizes, const int64_t *variables) {
    RowShape shape = row_bounds(tensor);
    for (int64_t axis = 0; axis < tensor->rank; axis++) {
        DlcSize extent = tensor->extents[axis];
        if (axis_is_ragged(tensor, axis))
            shape.dims[axis] = has_empty_factor(sizes, variables, extent.variable) ? 0 : dlc_size(extent, variables);
    }
    return shape;
}

int64_t row_elements(const DlcTensor *tensor, const RowShape *shape) {
    int64_t elements = 1;
    for (int64_t axis = 0; axis < tensor->rank; axis++)
        elements *= shape->dims[axis];
    return elements;
}

int64_t row_bytes(const DlcTensor *tensor, const RowShape *shape) {
    return row_elements(tensor, shape) * dlc_type_bytes(tensor->type);
}

void row_shape_include(const DlcTensor *tensor, RowShape *longest, const RowShape *shape) {
    for (int64_t axis = 0; axis < tensor->rank; axis++)
        longest->dims[axis] = MAX(longest->dims[axis], shape->dims[axis]);
}

bool row_shape_cut(const DlcTensor *tensor, RowShape *shape, const RowShape *most) {
    bool is_cut = false;
    for (int64_t axis = 0; axis < tensor->rank; axis++) {
        is_cut |= shape->dims[axis] > most->dims[axis];
        shape->dims[axis] = MIN(shape->dims[axis], most->dims[axis]);
    }
    return is_cut;
}

RowView ragged_row(const RaggedRows *rows, const DlcTensor *tensor, int64_t index, int64_t row) {
    const char *values = rows->values[index];
    RowShape bounds = row_bounds(tensor);
    if (!tensor_is_ragged(tensor))
        return (RowView){values + row * row_bytes(tensor, &bounds), bounds, bounds};
    const RowShape *shape = &rows->shapes[index][row], *dense = rows->dense_shapes ? &rows->dense_shapes[index] : NULL;
    return (RowView){values + row * row_bytes(tensor, dense ? dense : &bounds), *shape, dense ? *dense : *shape};
}

// Only ids are ever padded with anything but 0.
static void pad(const DlcTensor *tensor, int64_t padding, char *target, int64_t bytes) {
    if (padding == 0 || tensor->type != DLC_I32) {
        memset(target, 0, bytes);
        return;
    }
    int32_t id = (int32_t)padding;
    for (int64_t done = 0; done < bytes; done += sizeof id)
        memcpy(target + done, &id, sizeof id);
}

typedef struct {
    const DlcTensor *tensor;
    int64_t padding;
    int64_t last_axis; // those after it are copied whole
    int64_t kept[DLC_MAX_RANK], wanted[DLC_MAX_RANK];
    int64_t source_steps[DLC_MAX_RANK], target_steps[DLC_MAX_RANK]; // in bytes
} Copy;

static void copy_axis(const Copy *copy, int64_t axis, const char *source, char *target) {
    int64_t kept = copy->kept[axis], step = copy->target_steps[axis];
    if (axis == copy->last_axis)
        memcpy(target, source, kept * step);
    for (int64_t i = 0; axis < copy->last_axis && i < kept; i++)
        copy_axis(copy, axis + 1, source + i * copy->source_steps[axis], target + i * step);
    pad(copy->tensor, copy->padding, target + kept * step, (copy->wanted[axis] - kept) * step);
}

void row_copy(const DlcTensor *tensor, const RowView *row, const RowShape *shape, int64_t padding, void *target) {
    Copy copy = {.tensor = tensor, .padding = padding};
    int64_t source_step = dlc_type_bytes(tensor->type), target_step = source_step;
    for (int64_t axis = tensor->rank - 1; axis >= 0; axis--) {
        copy.wanted[axis] = shape->dims[axis];
        copy.kept[axis] = MIN(row->shape.dims[axis], shape->dims[axis]);
        copy.source_steps[axis] = source_step;
        copy.target_steps[axis] = target_step;
        source_step *= row->layout.dims[axis];
        target_step *= shape->dims[axis];
        if (copy.kept[axis] != shape->dims[axis] || copy.kept[axis] != row->layout.dims[axis])
            copy.last_axis = MAX(copy.last_axis, axis);
    }
    if (tensor->rank == 0)
        memcpy(target, row->values, target_step);
    else
        copy_axis(&copy, 0, row->values, target);
}
