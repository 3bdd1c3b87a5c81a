// Makes the header of a safetensors file. The tensors' bytes must follow it in the order in which they were added.
#pragma once

#include "common/weights/safetensors.h"

typedef struct {
    struct json_t *json;
    struct json_t *metadata; // within that. It may be changed until the header is written.
    int64_t tensor_bytes;    // of all that have been added
} NewHeader;

// Takes over an object of strings, which is NULL if it could not be made. Close the header whatever the result.
bool new_header_open(NewHeader *header, struct json_t *metadata, Error *error);
void new_header_close(NewHeader *header); // accepts a zeroed one

// `dtype` is a name that common/abi/types.def has. No two tensors may share a name.
bool new_header_add(NewHeader *header, const char *name, const char *dtype, int64_t rank, const int64_t *dims,
                    Error *error);

// All that comes before the tensors, which then start on a multiple of `alignment`. For free(); or NULL.
char *new_header_encode(const NewHeader *header, int64_t alignment, int64_t *bytes, Error *error);

// Writes that to a file's stream, aligned for any type. `path` is for messages.
bool new_header_write(const NewHeader *header, FILE *stream, const char *path, Error *error);
