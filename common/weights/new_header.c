#include "common/weights/new_header.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/types.h"
#include "common/macros.h"

bool new_header_open(NewHeader *header, json_t *metadata, Error *error) {
    *header = (NewHeader){.json = json_pack("{so}", "__metadata__", metadata), .metadata = metadata};
    return header->json || FAIL_OUT_OF_MEMORY(error);
}

void new_header_close(NewHeader *header) {
    json_decref(header->json);
    *header = (NewHeader){0};
}

bool new_header_add(NewHeader *header, const char *name, const char *dtype, int64_t rank, const int64_t *dims,
                    Error *error) {
    if (json_object_get(header->json, name))
        return FAIL(error, "two tensors would have the name %s", name);
    json_t *shape = json_array();
    json_int_t start = header->tensor_bytes, bytes = dtype_facts(dtype)->bytes;
    bool ok = true;
    for (int64_t axis = 0; axis < rank; axis++) {
        ok &= json_array_append_new(shape, json_integer(dims[axis])) == 0;
        bytes *= dims[axis];
    }
    header->tensor_bytes += bytes;
    json_t *entry = json_pack("{ss so s[II]}", "dtype", dtype, "shape", shape, "data_offsets", start, start + bytes);
    ok &= json_object_set_new(header->json, name, entry) == 0;
    return ok || FAIL_OUT_OF_MEMORY(error);
}

// Puts the length before the text, and spaces after it.
static char *frame_text(const char *text, int64_t bytes, Error *error) {
    uint64_t length = bytes - SAFETENSORS_PREFIX_BYTES;
    if (length > SAFETENSORS_MAX_HEADER_BYTES) { // no reader would take it
        error_format(error, "its names and label maps exceed %d MiB", SAFETENSORS_MAX_HEADER_BYTES >> 20);
        return NULL;
    }
    char *framed = allocate(bytes + 1, 1, error);
    if (framed) {
        memcpy(framed, &length, sizeof length);
        snprintf(framed + SAFETENSORS_PREFIX_BYTES, length + 1, "%-*s", (int)length, text);
    }
    return framed;
}

char *new_header_encode(const NewHeader *header, int64_t alignment, int64_t *bytes, Error *error) {
    char *text = json_dumps(header->json, JSON_COMPACT);
    if (!text) {
        error_out_of_memory(error);
        return NULL;
    }
    *bytes = ROUND_UP(SAFETENSORS_PREFIX_BYTES + (int64_t)strlen(text), alignment);
    char *framed = frame_text(text, *bytes, error);
    free(text);
    return framed;
}

bool new_header_write(const NewHeader *header, FILE *stream, const char *path, Error *error) {
    int64_t bytes = 0;
    char *encoded = new_header_encode(header, sizeof(double), &bytes, error);
    if (!encoded)
        return FAIL_WITHIN(error, "cannot write %s: ", path);
    bool ok = fwrite(encoded, bytes, 1, stream) == 1 || FAIL_ERRNO(error, "cannot write %s", path);
    free(encoded);
    return ok;
}
