// A safetensors file as data: each tensor is an array.
#include "common/bytes/bytes.h"
#include "common/macros.h"
#include "common/weights/safetensors.h"
#include "runtime/data/arrays.h"

#include <stdlib.h>

typedef struct {
    Safetensors header;
    Extent file;
} Tensors;

bool is_safetensors(FileHead head) {
    return head.count > SAFETENSORS_PREFIX_BYTES && head.bytes[SAFETENSORS_PREFIX_BYTES] == '{' &&
           load_little(head.bytes, SAFETENSORS_PREFIX_BYTES) <= UINT32_MAX;
}

static bool open_tensor(void *context, int64_t index, Array *array, Error *error) {
    static const struct {
        const char *name;
        ElementKind kind;
        int bytes;
    } types[] = {{"F64", ELEMENT_FLOAT, 8},    {"F32", ELEMENT_FLOAT, 4},    {"F16", ELEMENT_FLOAT, 2},
                 {"BF16", ELEMENT_BFLOAT, 2},  {"I64", ELEMENT_SIGNED, 8},   {"I32", ELEMENT_SIGNED, 4},
                 {"I16", ELEMENT_SIGNED, 2},   {"I8", ELEMENT_SIGNED, 1},    {"U64", ELEMENT_UNSIGNED, 8},
                 {"U32", ELEMENT_UNSIGNED, 4}, {"U16", ELEMENT_UNSIGNED, 2}, {"U8", ELEMENT_UNSIGNED, 1},
                 {"BOOL", ELEMENT_BOOL, 1}};
    const Tensors *tensors = context;
    const StoredTensor *tensor = &tensors->header.tensors[index];
    for (int i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(tensor->dtype, types[i].name) != 0)
            continue;
        *array = (Array){
            .element = {types[i].kind, types[i].bytes, false},
            .rank = tensor->rank,
            .data = {store_retain(tensors->file.store), tensors->file.offset + tensor->offset, tensor->bytes},
        };
        memcpy(array->dims, tensor->dims, sizeof tensor->dims);
        return array_check_size(array, error);
    }
    return FAIL(error, "its type %s is not supported", describe_span(span_of(tensor->dtype)).text);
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

bool tensors_load(Source *source, Error *error) {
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
