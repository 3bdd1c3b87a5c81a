// The rows of an input that has run-time sizes. Each is stored at its own shape, and a second column of fixed rows
// says where it lies and what that shape is. The segments then only say which store a row is in.
#pragma once

#include "runtime/data/storage/column.h"
#include "runtime/data/values/row_shape.h"

// Copies one row of the column's own type.
bool ragged_column_append(Column *column, const void *values, const RowShape *shape, Error *error);

// Adds rows of one shape that stay where they are. The caller has checked that their values convert.
bool ragged_column_refer(Column *column, Segment segment, const RowShape *shape, Error *error);

// As column_defer.
bool ragged_column_defer(Column *column, int64_t number, const RowShape *shape, Error *error);

// The reading functions may run on several threads at once. `target` is NULL to read only the shape.
bool ragged_column_read(const Column *column, int64_t row, void *target, RowShape *shape, Error *error);

// Reads the values into memory, each row straight after the one before.
bool ragged_column_make_resident(Column *column, Error *error);
