// A list of numbers in one cell, as people and programs print one:
//   1 2 3    1,2,3    1;2;3    1|2|3    [1, 2, 3]    (1, 2, 3)    {1,2,3}    ['1', '2']    c(1, 2, 3)
//   [[1 2] [3 4]]    array([1., 2.], dtype=float32)    [np.int64(1), np.int64(2)]    1,5 2,5
#pragma once

#include "common/base/error.h"
#include "common/bytes/span.h"

// What was done to make a list fit. Only lists of ids (i32) and masks (bool) are changed.
typedef struct {
    bool cut, padded;
} ListFit;

// Like number_scan, but it also takes a typographic minus.
const char *list_scan_number(const char *text, const char *end, char mark, double *value);

// Fills in one row of the tensor.
bool list_parse(Span text, const DlcTensor *tensor, double padding, double *values, ListFit *fit, Error *error);

// Decides whether `count` values that came without nesting can be one row of the tensor.
bool list_fit_flat(int64_t count, const DlcTensor *tensor, ListFit *fit, Error *error);
