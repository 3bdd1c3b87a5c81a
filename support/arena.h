// The compiler's one allocator: memory is taken from an arena and given back all at once.
#pragma once

#include <stdarg.h>
#include <stddef.h>

typedef struct Arena Arena;

Arena *arena_create(void);
void arena_destroy(Arena *arena);

// Zeroed memory, aligned for any type. Ends the process if the machine has none left.
void *arena_alloc(Arena *arena, size_t bytes) __attribute__((returns_nonnull));
void *arena_copy(Arena *arena, const void *source, size_t bytes) __attribute__((returns_nonnull));
char *arena_format(Arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3), returns_nonnull));

char *arena_vformat(Arena *arena, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0), returns_nonnull));

// The bytes as a string, with a NUL after them.
char *arena_string(Arena *arena, const char *bytes, size_t size) __attribute__((returns_nonnull));

// The bytes handed out so far, for limits on compile-time work.
size_t arena_used(const Arena *arena);

#define NEW(arena, Type) ((Type *)arena_alloc(arena, sizeof(Type)))
#define NEW_ARRAY(arena, Type, count) ((Type *)arena_alloc(arena, sizeof(Type) * (size_t)(count)))
