// Bytes that can be read at any offset without being resident: a user's file, or what has been appended to a scratch
// store. Mapping the files would be simpler, but mapped pages count as the process's memory.
#pragma once

#include "common/base/error.h"
#include "common/bytes/file_set.h"

#include <stdint.h>

// A scratch store keeps this much in memory. If it outgrows that, it moves to a nameless file in the cache folder.
enum { STORE_BUFFER_BYTES = 64 << 10 };

typedef struct Store Store;

// All zero means the defaults.
typedef struct {
    const char *encoding;  // of text. NULL: tell from the content
    const char *cache_dir; // where scratch stores go
    FileSet replaced;      // the files that the command will write over, which it must not read
} FileOptions;

// A stretch of a store.
typedef struct {
    Store *store;
    int64_t offset, size;
} Extent;

// Stands for standard input, in place of a path. It is known by its address, and may be opened any number of times.
extern const char STANDARD_INPUT[];

// A pipe is read to its end, into a scratch store. Both give NULL on failure.
Store *store_open(const char *path, const FileOptions *options, Error *error);
Store *store_new(const FileOptions *options, Error *error);

// A file without a name in the cache folder, for a writer that has to seek. NULL on failure.
FILE *scratch_stream_open(const FileOptions *options, Error *error);

// A copy of the bytes, all in memory. Nothing may be appended. NULL on failure.
Store *store_of_bytes(const void *bytes, int64_t count, Error *error);

// The same without a copy, for bytes that outlive the store.
Store *store_over_bytes(const void *bytes, int64_t count, Error *error);

// A store is freed when each holder has released it. Releasing NULL does nothing.
Store *store_retain(Store *store);
void store_release(Store *store);

bool store_append(Store *store, const void *bytes, int64_t count, Error *error);

// Frees the buffer of a store that has a file. Nothing more may be appended.
bool store_seal(Store *store, Error *error);

int64_t store_size(const Store *store);
bool store_is_scratch(const Store *store); // rather than a user's file, which could be opened again

static inline Extent store_extent(Store *store) {
    return (Extent){store, 0, store_size(store)};
}

// Several threads may read at once.
bool store_read(const Store *store, int64_t offset, void *target, int64_t count, Error *error);

// Fails with "cut short" for a range that is not within the extent.
bool extent_read(Extent extent, int64_t offset, void *target, int64_t count, Error *error);

// Asks the system to start fetching a range, so that many reads from a slow disk overlap.
void store_will_read(const Store *store, int64_t offset, int64_t count);
