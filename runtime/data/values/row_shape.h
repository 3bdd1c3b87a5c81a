// The rows of a tensor that has run-time sizes, each with a shape of its own.
#pragma once

#include "common/base/tensor.h"

// As a DlcTensor's `dims`, without `batch`.
typedef struct {
    int64_t dims[DLC_MAX_RANK];
} RowShape;

// Rows of some tensors: all the inputs, or all the outputs.
//
// Each row has room for its tensor's bounds. A ragged one fills only the start of that, row-major at its own shape,
// so that the work on a row follows its length and not the bound.
typedef struct {
    void *const *values;     // by tensor; NULL for one that is left out
    RowShape *const *shapes; // by tensor, then by row; only for those that are ragged
    // By tensor, or NULL. With these, the rows are those of dense arrays instead, which pad each row to that shape.
    const RowShape *dense_shapes;
} RaggedRows;

static inline bool axis_is_ragged(const DlcTensor *tensor, int64_t axis) {
    return tensor->extents[axis].variable != DLC_ONE;
}

// Whether the runtime fills an input with the lengths of another. `readers` may be NULL.
static inline bool reads_lengths(const DlcReader *readers, int64_t input) {
    return readers && readers[input].kind == DLC_READER_LENGTHS;
}

static inline bool input_is_hidden(const DlcReader *readers, int64_t input) {
    return readers && dlc_reader_is_hidden(readers[input].kind);
}

int count_ragged_axes(const DlcTensor *tensor);

static inline bool tensor_is_ragged(const DlcTensor *tensor) {
    return count_ragged_axes(tensor) > 0;
}

RowShape row_bounds(const DlcTensor *tensor);
Description describe_bounds(const DlcTensor *tensor); // "i32[batch, 512]"

// With these values of the program's variables. An axis that they leave no room has the size 0.
RowShape row_shape_at(const DlcTensor *tensor, const DlcSizes *sizes, const int64_t *variables);

int64_t row_elements(const DlcTensor *tensor, const RowShape *shape);
int64_t row_bytes(const DlcTensor *tensor, const RowShape *shape);

// Raises each axis of `longest` to that of `shape`.
void row_shape_include(const DlcTensor *tensor, RowShape *longest, const RowShape *shape);

// Lowers each axis of `shape` to that of `most`. Gives whether that changed any.
bool row_shape_cut(const DlcTensor *tensor, RowShape *shape, const RowShape *most);

// A row in memory. Its own values are the first `shape` along each axis of a row-major block of `layout`.
typedef struct {
    const void *values;
    RowShape shape, layout;
} RowView;

// A row of tensor number `index`.
RowView ragged_row(const RaggedRows *rows, const DlcTensor *tensor, int64_t index, int64_t row);

// Writes the row as a row-major block of `shape`. What lies beyond is cut off, and what is lacking is `padding`.
void row_copy(const DlcTensor *tensor, const RowView *row, const RowShape *shape, int64_t padding, void *target);
