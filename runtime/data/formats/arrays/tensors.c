// A safetensors file as data: each tensor is an array.
#include "common/bytes/bytes.h"
#include "common/weights/safetensors.h"
#include "runtime/data/formats/arrays/arrays.h"

#include <stdlib.h>

typedef struct {
    Safetensors header;
    Extent file;
} Tensors;

static bool is_safetensors(FileHead head) {
    return head.count > SAFETENSORS_PREFIX_BYTES && head.bytes[SAFETENSORS_PREFIX_BYTES] == '{' &&
           load_little(head.bytes, SAFETENSORS_PREFIX_BYTES) <= UINT32_MAX;
}

static bool open_tensor(void *context, int64_t index, Array *array, Error *error) {
    const Tensors *tensors = context;
    const StoredTensor *tensor = &tensors->header.tensors[index];
    const TypeFacts *facts = dtype_facts(tensor->dtype);
    if (facts->kind == ELEMENT_UNREAD)
        return FAIL(error, "its type %s is not supported", describe_span(span_of(tensor->dtype)).text);
    *array = (Array){
        .element = {facts->kind, facts->bytes, false},
        .rank = tensor->rank,
        .data = {store_retain(tensors->file.store), tensors->file.offset + tensor->offset, tensor->bytes},
    };
    memcpy(array->dims, tensor->dims, sizeof tensor->dims);
    return array_check_size(array, error);
}

static bool read_header(Tensors *tensors, Error *error) {
    const char *subject = "the file"; // its name is put in front of every message
    char prefix[SAFETENSORS_PREFIX_BYTES], *text = NULL;
    int64_t length = 0;
    bool ok = extent_read(tensors->file, 0, prefix, sizeof prefix, error) &&
              safetensors_header_bytes(prefix, tensors->file.size, subject, &length, error) &&
              (text = allocate(length, 1, error)) && extent_read(tensors->file, sizeof prefix, text, length, error) &&
              safetensors_parse(&tensors->header, text, length, tensors->file.size, subject, error);
    free(text);
    return ok;
}

static bool tensors_load(Source *source, Error *error) {
    Tensors tensors = {.file = source->bytes};
    Span *names = read_header(&tensors, error) ? allocate(tensors.header.count, sizeof *names, error) : NULL;
    for (int64_t i = 0; names && i < tensors.header.count; i++)
        names[i] = span_of(tensors.header.tensors[i].name);
    bool ok =
        names && array_load_folder(source, &(ArrayFolder){names, tensors.header.count, open_tensor, &tensors}, error);
    free(names);
    safetensors_close(&tensors.header);
    return ok;
}

const Format safetensors_format = {{".safetensors"}, is_safetensors, tensors_load};
