#include "common/weights/safetensors.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/types.h"
#include "common/macros.h"

// What people hand over in place of a safetensors file, by its first bytes.
static const char *recognize_other_format(const void *prefix) {
    if (memcmp(prefix, "PK\3\4", 4) == 0 || memcmp(prefix, "\x80\x02\x8a", 3) == 0)
        return "it is a zip archive or a pickle, as torch.save writes; write it with safetensors.torch.save_file";
    if (memcmp(prefix, "\x93NUMPY", 6) == 0)
        return "it is an NPY file, which can fill one weight, as in --weights NAME=FILE";
    if (memcmp(prefix, "version ", 8) == 0)
        return "it looks like a Git LFS pointer; fetch the file with git lfs pull";
    if (memcmp(prefix, "\x1f\x8b\x08", 3) == 0)
        return "it is gzipped; unpack it first";
    return NULL;
}

bool safetensors_header_bytes(const void *prefix, int64_t file_bytes, const char *path, int64_t *header_bytes,
                              Error *error) {
    if (file_bytes < SAFETENSORS_PREFIX_BYTES)
        return FAIL(error, "%s is damaged or is not a safetensors file: it has only %lld bytes", path,
                    (long long)file_bytes);
    uint64_t length;
    memcpy(&length, prefix, sizeof length);
    bool fits_file = length <= (uint64_t)file_bytes - SAFETENSORS_PREFIX_BYTES;
    if (!fits_file && recognize_other_format(prefix))
        return FAIL(error, "%s is not a safetensors file: %s", path, recognize_other_format(prefix));
    if (!fits_file)
        return FAIL(error, "%s is damaged or is not a safetensors file: its header would end after the file does",
                    path);
    if (length > SAFETENSORS_MAX_HEADER_BYTES)
        return FAIL(error, "%s: the header is larger than the limit of %d MiB", path,
                    SAFETENSORS_MAX_HEADER_BYTES >> 20);
    *header_bytes = (int64_t)length;
    return true;
}

static bool read_sizes(const json_t *list, int64_t *sizes) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *size = json_array_get(list, i);
        if (!json_is_integer(size) || (sizes[i] = json_integer_value(size)) < 0)
            return false;
    }
    return json_is_array(list);
}

// Its offset is left relative to the end of the header.
static bool parse_tensor(StoredTensor *tensor, const json_t *entry, Error *error) {
    const json_t *shape = json_object_get(entry, "shape"), *offsets = json_object_get(entry, "data_offsets");
    int64_t ends[2];
    tensor->dtype = json_string_value(json_object_get(entry, "dtype"));
    tensor->rank = (int64_t)json_array_size(shape);
    if (tensor->rank > DLC_MAX_RANK)
        return FAIL(error, "has more than %d axes", DLC_MAX_RANK);
    if (!tensor->dtype || !read_sizes(shape, tensor->dims) || json_array_size(offsets) != 2 ||
        !read_sizes(offsets, ends))
        return FAIL(error, "lacks a valid dtype, shape or data_offsets");
    const TypeFacts *facts = dtype_facts(tensor->dtype);
    if (!facts)
        return FAIL(error, "has the unknown type %s", tensor->dtype);
    tensor->bytes = facts->bytes;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (__builtin_mul_overflow(tensor->bytes, tensor->dims[axis], &tensor->bytes))
            return FAIL(error, "is too large");
    if (ends[1] - ends[0] != tensor->bytes)
        return FAIL(error, "has offsets that do not match its shape");
    tensor->elements = tensor->bytes / facts->bytes;
    tensor->offset = ends[0];
    return true;
}

static int compare_offsets(const void *left, const void *right) {
    const StoredTensor *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? -1 : 1;
    return strcmp(a->name, b->name);
}

static bool place_tensors(Safetensors *file, int64_t data_start, int64_t file_bytes, Error *error) {
    qsort(file->tensors, file->count, sizeof *file->tensors, compare_offsets);
    int64_t end = data_start;
    for (int64_t i = 0; i < file->count; i++) {
        StoredTensor *tensor = &file->tensors[i];
        if (tensor->offset != end - data_start)
            return FAIL(error, "%s is damaged: tensor %s does not start where the one before it ends", file->path,
                        tensor->name);
        if (tensor->bytes > file_bytes - end)
            return FAIL(error, "%s is damaged: it is truncated within tensor %s", file->path, tensor->name);
        tensor->offset = end;
        end += tensor->bytes;
    }
    return end == file_bytes ||
           FAIL(error, "%s is damaged: %lld bytes follow its last tensor", file->path, (long long)(file_bytes - end));
}

bool safetensors_parse(Safetensors *file, const char *header, int64_t header_bytes, int64_t file_bytes,
                       const char *path, Error *error) {
    json_error_t problem;
    *file = (Safetensors){.path = path, .header = json_loadb(header, header_bytes, JSON_REJECT_DUPLICATES, &problem)};
    if (!json_is_object(file->header))
        return FAIL(error, "%s is damaged or is not a safetensors file: its header is not a JSON object%s%s", path,
                    file->header ? "" : ": ", file->header ? "" : problem.text);
    if (!(file->tensors = allocate(json_object_size(file->header), sizeof *file->tensors, error)))
        return false;
    for (void *at = json_object_iter(file->header); at; at = json_object_iter_next(file->header, at)) {
        StoredTensor tensor = {.name = json_object_iter_key(at)};
        if (strcmp(tensor.name, "__metadata__") == 0)
            continue;
        if (!parse_tensor(&tensor, json_object_iter_value(at), error))
            return FAIL_WITHIN(error, "%s is damaged: tensor %s ", path, tensor.name);
        file->tensors[file->count++] = tensor;
    }
    return place_tensors(file, SAFETENSORS_PREFIX_BYTES + header_bytes, file_bytes, error);
}

static bool parse_stream(Safetensors *file, FILE *stream, const char *path, Error *error) {
    struct stat status;
    char prefix[SAFETENSORS_PREFIX_BYTES];
    int64_t header_bytes = 0;
    if (fstat(fileno(stream), &status) != 0 || !S_ISREG(status.st_mode))
        return FAIL(error, "%s is not a regular file; a run's weights are best.safetensors in its folder", path);
    if (!read_exactly(fileno(stream), 0, prefix, MIN(status.st_size, SAFETENSORS_PREFIX_BYTES), path, error) ||
        !safetensors_header_bytes(prefix, status.st_size, path, &header_bytes, error))
        return false;
    char *header = allocate(header_bytes, 1, error);
    bool ok = header && read_exactly(fileno(stream), SAFETENSORS_PREFIX_BYTES, header, header_bytes, path, error) &&
              safetensors_parse(file, header, header_bytes, status.st_size, path, error);
    free(header);
    return ok;
}

bool safetensors_open(Safetensors *file, const char *path, Error *error) {
    *file = (Safetensors){0};
    FILE *stream = fopen(path, "re");
    if (!stream)
        return FAIL_ERRNO(error, "cannot open %s", path);
    bool ok = parse_stream(file, stream, path, error);
    file->stream = stream;
    return ok;
}

bool safetensors_open_memory(Safetensors *file, const void *memory, int64_t bytes, const char *path, Error *error) {
    *file = (Safetensors){0};
    int64_t header_bytes = 0;
    bool ok =
        safetensors_header_bytes(memory, bytes, path, &header_bytes, error) &&
        safetensors_parse(file, (const char *)memory + SAFETENSORS_PREFIX_BYTES, header_bytes, bytes, path, error);
    file->memory = memory;
    return ok;
}

void safetensors_close(Safetensors *file) {
    if (file->stream)
        fclose(file->stream);
    json_decref(file->header);
    free(file->tensors);
    *file = (Safetensors){0};
}

const char *safetensors_metadata(const Safetensors *file, const char *key) {
    return json_string_value(json_object_get(json_object_get(file->header, "__metadata__"), key));
}

bool safetensors_read(const Safetensors *file, const StoredTensor *tensor, int64_t from, void *target, int64_t bytes,
                      Error *error) {
    if (!file->memory)
        return read_exactly(fileno(file->stream), tensor->offset + from, target, bytes, file->path, error);
    memcpy(target, file->memory + tensor->offset + from, bytes);
    return true;
}
