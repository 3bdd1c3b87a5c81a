#include "runtime/data/formats/parquet/pool.h"

#include "common/macros.h"

#include <stdlib.h>

enum { FIRST_BLOCK_BYTES = 64 << 10 };

typedef struct PoolBlock {
    struct PoolBlock *earlier;
    int64_t size;
    char bytes[];
} PoolBlock;

void *cell_pool_take(CellPool *pool, int64_t bytes, Error *error) {
    bytes = ROUND_UP(bytes, (int64_t)sizeof(int64_t));
    if (!pool->latest || bytes > pool->latest->size - pool->used) {
        int64_t size = MAX(bytes, pool->latest ? 2 * pool->latest->size : FIRST_BLOCK_BYTES);
        PoolBlock *block = allocate(1, sizeof *block + size, error);
        if (!block)
            return NULL;
        *block = (PoolBlock){pool->latest, size};
        *pool = (CellPool){block, 0};
    }
    pool->used += bytes;
    return pool->latest->bytes + pool->used - bytes;
}

void cell_pool_clear(CellPool *pool) {
    while (pool->latest && pool->latest->earlier) {
        PoolBlock *earlier = pool->latest->earlier;
        pool->latest->earlier = earlier->earlier;
        free(earlier);
    }
    pool->used = 0;
}

void cell_pool_free(CellPool *pool) {
    cell_pool_clear(pool);
    free(pool->latest);
}
