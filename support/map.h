// A hash table from byte strings to pointers, in an arena. A zeroed one is empty.
#pragma once

#include "support/arena.h"

#include <stdint.h>

typedef struct {
    struct MapEntry *entries;
    size_t count, capacity;
} Map;

uint64_t hash_bytes(const void *bytes, size_t size);

// The value stored under the key, or NULL.
void *map_get(const Map *map, const void *key, size_t size);

// The place of the key's value, which starts as NULL. The key is copied. The place is valid until the next call.
void **map_slot(Arena *arena, Map *map, const void *key, size_t size);

// The same, where the key is the bytes of a string.
void *map_get_text(const Map *map, const char *text);
void **map_slot_text(Arena *arena, Map *map, const char *text);

// And where it is an address, whatever lies there.
void *map_get_address(const Map *map, const void *address);
void **map_slot_address(Arena *arena, Map *map, const void *address);
