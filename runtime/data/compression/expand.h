// Undoes compression, into a scratch store, so that each reader sees plain bytes at any offset.
#pragma once

#include "common/bytes/store.h"
#include "runtime/data/options/options.h"

typedef enum {
    PACKING_DEFLATE, // bare, as in a zip archive
    PACKING_GZIP,    // one or more members, each with its checksum
    PACKING_ZLIB,    // likewise, with a shorter header; TFRecord files may have it
} Packing;

// Fails if `packed` bytes should not be let grow to `expanded`.
bool check_expansion(int64_t packed, int64_t expanded, const DataOptions *options, Error *error);

// Gives NULL on failure.
Store *expand_extent(Extent packed, Packing packing, const DataOptions *options, Error *error);

// Opens a file, and expands it if it is gzip or zlib. Gives NULL on failure, with the file's name in the message.
Store *open_expanded(const char *path, const DataOptions *options, Error *error);
