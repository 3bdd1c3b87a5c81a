#include "support/arena.h"

#include "common/macros.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SMALLEST_BLOCK = 16 << 10, LARGEST_BLOCK = 4 << 20 }; // blocks grow with the arena, so a small one is cheap

typedef struct Block {
    struct Block *previous;
    alignas(max_align_t) char bytes[];
} Block;

struct Arena {
    Block *blocks;
    char *next;
    size_t left, used;
};

static void *zeroed_or_exit(size_t bytes) {
    void *memory = calloc(1, bytes);
    if (!memory) {
        fputs("dlc: error: out of memory\n", stderr);
        exit(1);
    }
    return memory;
}

static char *add_block(Arena *arena, size_t bytes) {
    Block *block = zeroed_or_exit(sizeof(Block) + bytes);
    block->previous = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

Arena *arena_create(void) {
    return zeroed_or_exit(sizeof(Arena));
}

void arena_destroy(Arena *arena) {
    while (arena->blocks) {
        Block *block = arena->blocks;
        arena->blocks = block->previous;
        free(block);
    }
    free(arena);
}

void *arena_alloc(Arena *arena, size_t bytes) {
    size_t unit = alignof(max_align_t);
    bytes = bytes ? (bytes + unit - 1) / unit * unit : unit;
    arena->used += bytes;
    if (bytes > arena->left) {
        size_t block_bytes = MIN(SMALLEST_BLOCK + arena->used / 2, LARGEST_BLOCK);
        if (bytes > block_bytes / 4)
            return add_block(arena, bytes);
        arena->next = add_block(arena, block_bytes);
        arena->left = block_bytes;
    }
    arena->next += bytes;
    arena->left -= bytes;
    return arena->next - bytes;
}

void *arena_copy(Arena *arena, const void *source, size_t bytes) {
    void *copy = arena_alloc(arena, bytes);
    if (bytes)
        memcpy(copy, source, bytes);
    return copy;
}

char *arena_vformat(Arena *arena, const char *format, va_list arguments) {
    va_list measured;
    va_copy(measured, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, measured) + 1;
    va_end(measured);
    char *text = arena_alloc(arena, size);
    vsnprintf(text, size, format, arguments);
    return text;
}

char *arena_format(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vformat(arena, format, arguments);
    va_end(arguments);
    return text;
}

char *arena_string(Arena *arena, const char *bytes, size_t size) {
    char *string = arena_alloc(arena, size + 1);
    if (size)
        memcpy(string, bytes, size);
    return string;
}

size_t arena_used(const Arena *arena) {
    return arena->used;
}
