// A list of numbers in one cell, as people and programs print one:
//   1 2 3    1,2,3    1;2;3    1|2|3    [1, 2, 3]    (1, 2, 3)    {1,2,3}    ['1', '2']    c(1, 2, 3)
//   [[1 2] [3 4]]    array([1., 2.], dtype=float32)    [np.int64(1), np.int64(2)]    1,5 2,5
#pragma once

#include "common/base/error.h"
#include "common/bytes/span.h"
#include "runtime/data/values/row_shape.h"

// What was done to make a list fit. Along an axis of fixed size, only lists of ids (i32) and masks (bool) are changed.
typedef struct {
    bool cut, padded;
    bool has_decimal_commas;
    RowShape shape;        // of the row: the tensor's own, but for its ragged axes
    int64_t stretch, kept; // for values without nesting: of each so many, the first `kept` are in the row
} ListFit;

// Like number_scan, but it also takes a typographic minus.
const char *list_scan_number(const char *text, const char *end, char mark, double *value);

// Fills in one row of the tensor, row-major at its own shape.
bool list_parse(Span text, const DlcTensor *tensor, double padding, double *values, ListFit *fit, Error *error);

// Decides whether `count` values that came without nesting can be one row of the tensor.
bool list_fit_flat(int64_t count, const DlcTensor *tensor, ListFit *fit, Error *error);

// Where the value with that number then goes in the row, or -1 if it is cut away.
int64_t list_flat_place(const ListFit *fit, int64_t number);
