// The files that a folder or a pattern stands for.
#pragma once

#include "common/base/error.h"

#include <stdint.h>

// Starts as all zeros.
typedef struct {
    char **paths; // in the order of their bytes
    int64_t count, capacity;
    int64_t root_length; // of the start of each path that was given, rather than found
} Shards;

// A folder's shards are its Parquet files, and Spark's part-* files of any format, at any depth. A pattern's are the
// files that it matches, and the shards of the folders that it matches. Names that start with "_" or "." are passed
// over. There are none if `path` is a file, or with `prefers_images`, a folder that has images.
bool shards_find(Shards *shards, const char *path, bool prefers_images, Error *error);

void shards_free(Shards *shards);
