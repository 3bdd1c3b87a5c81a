#include "common/bytes/bytes.h"

#include <stdlib.h>
#include <string.h>

bool reserve_items(void *items, int64_t *capacity, int64_t count, size_t item_bytes, Error *error) {
    int64_t wanted = count > 2 * *capacity ? count : 2 * *capacity;
    char *old = NULL, *grown = allocate(wanted, item_bytes, error);
    if (!grown)
        return false;
    memcpy(&old, items, sizeof old);
    if (old)
        memcpy(grown, old, *capacity * item_bytes);
    free(old);
    memcpy(items, &grown, sizeof grown);
    *capacity = wanted;
    return true;
}
