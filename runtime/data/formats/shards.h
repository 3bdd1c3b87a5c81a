// The files that a folder or a pattern stands for.
#pragma once

#include "runtime/data/storage/names.h"

// Starts as all zeros. The caller frees the paths.
typedef struct {
    Names paths;         // in the order of their bytes
    int64_t root_length; // of the start of each path that was given, rather than found
    bool may_be_images;  // even if the search failed: a set of images need not use the folder that stopped it
} Shards;

// A folder's shards are its Parquet files, and Spark's part-* files of any format, at any depth. A pattern's are the
// files that it matches, and the shards of the folders that it matches. Names that start with "_" or "." are passed
// over. There are none if `path` is a file, or with `prefers_images`, a folder that has images.
bool shards_find(Shards *shards, const char *path, bool prefers_images, Error *error);
