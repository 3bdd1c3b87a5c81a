// Integers as files store them, and arrays that grow.
#pragma once

#include "common/base/error.h"

#include <stdint.h>

static inline uint64_t load_little(const void *bytes, int count) {
    uint64_t value = 0;
    for (int i = count - 1; i >= 0; i--)
        value = value << 8 | ((const uint8_t *)bytes)[i];
    return value;
}

static inline uint64_t load_big(const void *bytes, int count) {
    uint64_t value = 0;
    for (int i = 0; i < count; i++)
        value = value << 8 | ((const uint8_t *)bytes)[i];
    return value;
}

// Makes room for `count` items in the array whose pointer is at `items`. New items are zero.
bool reserve_items(void *items, int64_t *capacity, int64_t count, size_t item_bytes, Error *error);

#define RESERVE(array, capacity, count, error)                                                                         \
    ((count) <= (capacity) || reserve_items(&(array), &(capacity), count, sizeof *(array), error))
