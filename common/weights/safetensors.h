// Reads safetensors files: eight bytes that give the header's length, the header as JSON, and the tensors' bytes.
#pragma once

#include "common/abi/abi.h"
#include "common/base/error.h"

enum { SAFETENSORS_PREFIX_BYTES = 8, SAFETENSORS_MAX_HEADER_BYTES = 16 << 20 };

typedef struct {
    const char *name, *dtype; // "F32"
    int64_t rank, dims[DLC_MAX_RANK];
    int64_t elements;
    int64_t offset, bytes; // in the file. They are little-endian and row-major.
} StoredTensor;

typedef struct {
    const char *path;      // the caller's, for messages
    StoredTensor *tensors; // in order of offset. They fill the rest of the file exactly.
    int64_t count;
    struct json_t *header;
    // What safetensors_read reads: memory, or else an open file.
    const char *memory;
    FILE *stream;
} Safetensors;

// The header's length, from the file's first eight bytes, checked against the limit and the file's size.
bool safetensors_header_bytes(const void *prefix, int64_t file_bytes, const char *path, int64_t *header_bytes,
                              Error *error);

// Each of the next three sets `*file`, which needs safetensors_close whatever the result.

// From the header alone, for a caller that reads the tensors itself.
bool safetensors_parse(Safetensors *file, const char *header, int64_t header_bytes, int64_t file_bytes,
                       const char *path, Error *error);
bool safetensors_open(Safetensors *file, const char *path, Error *error);
// From a whole file in memory, which must outlive it.
bool safetensors_open_memory(Safetensors *file, const void *memory, int64_t bytes, const char *path, Error *error);

void safetensors_close(Safetensors *file);

// A string of the header's __metadata__, or NULL.
const char *safetensors_metadata(const Safetensors *file, const char *key);

// Copies `bytes` bytes of a tensor, from its byte `from` on.
bool safetensors_read(const Safetensors *file, const StoredTensor *tensor, int64_t from, void *target, int64_t bytes,
                      Error *error);
