// Paths as text. Nothing here asks the file system.
#pragma once

#include "support/arena.h"

// What follows the last slash.
const char *path_name(const char *path);

// The path of `name` in the folder that holds `path`. A name that starts from the root stays as it is.
const char *path_sibling(Arena *arena, const char *path, const char *name);
