// A caller's array, which may have any strides, as dense bytes or as cells.
#pragma once

#include "runtime/api/element_types.h"
#include "runtime/api/pool.h"
#include "runtime/data/values/cell.h"

typedef struct {
    int32_t type;
    ElementType element; // if it has numbers
    int64_t element_bytes, rank;
    int64_t shape[DLC_API_MAX_RANK], strides[DLC_API_MAX_RANK];
    const char *values;
} View;

// Checks what can be checked.
bool view_of(const dlc_array *array, View *view, Error *error);

int64_t view_bytes(const View *view);

// `count` items of the first axis.
View view_slice(const View *view, int64_t first, int64_t count);

// Its values in row-major order: where they lie if they are so, and otherwise in the pool. NULL on failure.
const void *view_dense(const View *view, Pool *pool, Error *error);

// One item of the first axis. What the cell needs beside the caller's memory comes from the pool.
bool view_cell(const View *view, int64_t index, Pool *pool, Cell *cell, Error *error);
