// Sets of existing files. A file is known by its device and inode, so no spelling of a path and no link disguises it.
#pragma once

#include <sys/stat.h>

#include "common/bytes/text_index.h"

// Starts as all zeros. Several threads may search one at once.
typedef struct {
    char **paths;
    int64_t count, capacity;
    TextIndex by_identity;
} FileSet;

// Adds the regular file to which a path leads, if there is one.
bool file_set_add(FileSet *set, const char *path, Error *error);

// Adds those in a folder, if there is one, whose names match a pattern. Names that are links are passed over, since
// removing one loses nothing.
bool file_set_add_matching(FileSet *set, const char *folder, const char *pattern, Error *error);

// The path by which this file was added, or NULL.
const char *file_set_find(const FileSet *set, const struct stat *file);
const char *file_set_find_path(const FileSet *set, const char *path);

void file_set_free(FileSet *set);
