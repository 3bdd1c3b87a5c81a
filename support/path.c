#include "support/path.h"

#include <string.h>

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_sibling(Arena *arena, const char *path, const char *name) {
    int folder_length = *name == '/' ? 0 : (int)(path_name(path) - path);
    return arena_format(arena, "%.*s%s", folder_length, path, name);
}
