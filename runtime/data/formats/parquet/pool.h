// Memory for what the cells of a block of rows point to, which is all given back at once.
#pragma once

#include "common/base/error.h"

#include <stdint.h>

// Starts as all zeros.
typedef struct {
    struct PoolBlock *latest;
    int64_t used;
} CellPool;

// Unset memory, aligned for a Cell; or NULL.
void *cell_pool_take(CellPool *pool, int64_t bytes, Error *error);

// The first keeps the largest block for the next rows.
void cell_pool_clear(CellPool *pool);
void cell_pool_free(CellPool *pool);
