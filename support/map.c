#include "support/map.h"

#include <string.h>

typedef struct MapEntry {
    const void *key;
    size_t size;
    uint64_t hash;
    void *value;
} MapEntry;

uint64_t hash_bytes(const void *bytes, size_t size) {
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, size - at < 8 ? size - at : 8);
        hash = (hash ^ word) * 0x9E3779B97F4A7C15u;
        hash ^= hash >> 29;
    }
    return hash;
}

// The entry that holds the key, or the empty one where it belongs.
static MapEntry *probe(const Map *map, const void *key, size_t size, uint64_t hash) {
    for (size_t at = hash;; at++) {
        MapEntry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->key || (entry->hash == hash && entry->size == size && memcmp(entry->key, key, size) == 0))
            return entry;
    }
}

static void grow(Arena *arena, Map *map) {
    Map larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 8};
    larger.entries = NEW_ARRAY(arena, MapEntry, larger.capacity);
    for (size_t i = 0; i < map->capacity; i++) {
        const MapEntry *entry = &map->entries[i];
        if (entry->key)
            *probe(&larger, entry->key, entry->size, entry->hash) = *entry;
    }
    *map = larger;
}

void *map_get(const Map *map, const void *key, size_t size) {
    return map->count ? probe(map, key, size, hash_bytes(key, size))->value : NULL;
}

void **map_slot(Arena *arena, Map *map, const void *key, size_t size) {
    if (2 * map->count >= map->capacity)
        grow(arena, map);
    uint64_t hash = hash_bytes(key, size);
    MapEntry *entry = probe(map, key, size, hash);
    if (!entry->key) {
        *entry = (MapEntry){arena_copy(arena, key, size), size, hash, NULL};
        map->count++;
    }
    return &entry->value;
}

void *map_get_text(const Map *map, const char *text) {
    return map_get(map, text, strlen(text));
}

void **map_slot_text(Arena *arena, Map *map, const char *text) {
    return map_slot(arena, map, text, strlen(text));
}

void *map_get_address(const Map *map, const void *address) {
    return map_get(map, (const void *)&address, sizeof address);
}

void **map_slot_address(Arena *arena, Map *map, const void *address) {
    return map_slot(arena, map, (const void *)&address, sizeof address);
}
