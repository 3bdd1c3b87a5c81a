// Blocks of memory that are freed together.
#pragma once

#include "common/base/error.h"

#include <stdint.h>

// A zeroed one is empty.
typedef struct {
    void **blocks;
    int64_t count, capacity;
} Pool;

// Takes over a block from malloc, even on failure. Both give NULL then, as they do for a block that is NULL.
void *pool_keep(Pool *pool, void *block, Error *error);
void *pool_take(Pool *pool, int64_t count, int64_t size, Error *error); // zeroed

// Leaves it empty.
void pool_free(Pool *pool);
