#include "runtime/api/pool.h"

#include "common/bytes/bytes.h"

#include <stdlib.h>

void *pool_keep(Pool *pool, void *block, Error *error) {
    if (block && RESERVE(pool->blocks, pool->capacity, pool->count + 1, error))
        return pool->blocks[pool->count++] = block;
    free(block);
    return NULL;
}

void *pool_take(Pool *pool, int64_t count, int64_t size, Error *error) {
    return pool_keep(pool, allocate(count, size, error), error);
}

void pool_free(Pool *pool) {
    for (int64_t i = 0; i < pool->count; i++)
        free(pool->blocks[i]);
    free((void *)pool->blocks);
    *pool = (Pool){0};
}
