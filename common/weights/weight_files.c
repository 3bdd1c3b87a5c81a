#include "common/weights/weight_files.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/file.h"
#include "common/bytes/bytes.h"
#include "common/weights/format.h"
#include "common/weights/hub.h"
#include "common/weights/peft.h"

static bool check_not_replaced(const WeightsRequest *request, const char *path, Error *error) {
    const char *output = path && request->replaced ? file_set_find_path(request->replaced, path) : NULL;
    if (output && !request->for_training)
        return FAIL(error, "will not write %s, which is the input %s", output, path);
    if (output)
        *request->read_replaced = true;
    return true;
}

// Takes over the path, which is NULL if it could not be made.
static bool add_file(WeightFiles *files, const WeightSource *source, char *path, Error *error) {
    if (!path || !RESERVE(files->items, files->capacity, files->count + 1, error)) {
        free(path);
        return false;
    }
    WeightFile *file = &files->items[files->count++];
    *file = (WeightFile){.source = source, .path = path};
    if (source->table)
        return true;
    bool ok = source->memory
                  ? safetensors_open_memory(&file->contents, source->memory, source->memory_bytes, path, error)
                  : safetensors_open(&file->contents, path, error);
    return ok && (files->only_headers || stored_verify(&file->contents, error));
}

char *path_beside(const char *path, const char *name, Error *error) {
    const char *slash = strrchr(path, '/');
    return allocate_text(error, "%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name);
}

static bool add_shards(WeightFiles *files, const WeightSource *source, const char *index_path, Error *error) {
    json_t *index = hub_read_json(index_path, error);
    json_t *shards = index ? hub_shard_names(index) : NULL;
    bool ok = index && (shards || FAIL(error, "%s is not an index of shards: it has no weight_map", index_path));
    for (size_t i = 0; ok && i < json_array_size(shards); i++) {
        char *path = path_beside(index_path, json_string_value(json_array_get(shards, i)), error);
        ok = add_file(files, source, path, error) || FAIL_WITHIN(error, "a shard that %s names: ", index_path);
    }
    json_decref(shards);
    json_decref(index);
    return ok;
}

static bool folder_has(const char *folder, const char *name) {
    Error ignored;
    char *path = allocate_text(&ignored, "%s/%s", folder, name);
    bool has = path && file_exists(path);
    free(path);
    return has;
}

static bool refuse_folder(const char *folder, Error *error) {
    error_format(error, "%s is a folder without model.safetensors or an index of shards", folder);
    if (folder_has(folder, "pytorch_model.bin") || folder_has(folder, "pytorch_model.bin.index.json"))
        error_append(error, ". Its weights are pickled, and transformers' save_pretrained writes them as safetensors");
    else if (folder_has(folder, "adapter_config.json"))
        error_append(error, ", and PEFT's adapters are read only from " PEFT_WEIGHTS);
    else if (folder_has(folder, "config.json"))
        error_append(error, ", so its download may be incomplete");
    else
        error_append(error, "; name a file, such as a run's best.safetensors");
    return false;
}

static bool add_folder(WeightFiles *files, const WeightSource *source, Error *error) {
    char *whole = allocate_text(error, "%s%smodel.safetensors", source->path, has_suffix(source->path, "/") ? "" : "/");
    if (!whole || file_exists(whole))
        return add_file(files, source, whole, error);
    if (folder_has(source->path, PEFT_WEIGHTS)) {
        char *adapters = path_beside(whole, PEFT_WEIGHTS, error);
        free(whole);
        return add_file(files, source, adapters, error);
    }
    char *index = allocate_text(error, "%s.index.json", whole);
    bool ok =
        index && (file_exists(index) ? add_shards(files, source, index, error) : refuse_folder(source->path, error));
    free(whole);
    free(index);
    return ok;
}

// Safetensors are known by their contents, whatever their name.
static bool is_index(const char *path) {
    Safetensors file = {0};
    Error ignored;
    bool is_json = has_suffix(path, ".json") && !safetensors_open(&file, path, &ignored);
    safetensors_close(&file);
    return is_json;
}

static bool add_source(WeightFiles *files, const WeightSource *source, Error *error) {
    struct stat status;
    bool is_on_disk = !source->table && !source->memory && stat(source->path, &status) == 0;
    if (is_on_disk && S_ISDIR(status.st_mode))
        return add_folder(files, source, error);
    if (is_on_disk && is_index(source->path))
        return add_shards(files, source, source->path, error);
    return add_file(files, source, allocate_text(error, "%s", source->path), error);
}

// What a run wrote is never so, whatever it is called.
static bool is_peft(const WeightFile *file) {
    return !file->source->table && !file->source->map_count && has_suffix(file->path, PEFT_WEIGHTS) &&
           !safetensors_metadata(&file->contents, KEY_FORMAT);
}

// Nor is it this, wherever it lies.
static bool is_published(const WeightFile *file) {
    if (file->source->table || file->source->memory)
        return file->source->memory && safetensors_metadata(&file->contents, KEY_PUBLISHED);
    const char *slash = strrchr(file->path, '/');
    bool was_found = strcmp(file->path, file->source->path) != 0;
    Error ignored;
    char *config = path_beside(file->path, "config.json", &ignored);
    bool is_beside_config =
        config && file_exists(config) && strcmp(slash ? slash + 1 : file->path, "model.safetensors") == 0;
    free(config);
    return (was_found || is_beside_config) && !safetensors_metadata(&file->contents, KEY_FORMAT);
}

bool weight_files_open(WeightFiles *files, const WeightsRequest *request, Error *error) {
    *files = (WeightFiles){.only_headers = request->only_headers};
    for (const WeightSource *source = request->sources; source < request->sources + request->count; source++)
        if (!check_not_replaced(request, source->path, error) || !check_not_replaced(request, source->words, error) ||
            !add_source(files, source, error))
            return false;
    for (int64_t i = 0; i < files->count; i++) {
        WeightFile *file = &files->items[i];
        file->is_peft = is_peft(file);
        file->is_published = !file->is_peft && is_published(file);
        if (!check_not_replaced(request, file->path, error))
            return false;
    }
    return true;
}

void weight_files_close(WeightFiles *files) {
    for (int64_t i = 0; i < files->count; i++) {
        safetensors_close(&files->items[i].contents);
        free(files->items[i].path);
    }
    free(files->items);
    *files = (WeightFiles){0};
}

json_t *weight_file_classes(const WeightFile *file, FILE *messages) {
    const char *embedded = safetensors_metadata(&file->contents, KEY_CLASSES);
    if (embedded || file->source->memory || file->source->table)
        return embedded ? json_loads(embedded, 0, NULL) : NULL;
    Error error;
    char *path = path_beside(file->path, "config.json", &error);
    json_t *config = NULL;
    if (path && file_exists(path) && !(config = hub_read_json(path, &error)))
        note(messages, "warning: no order of labels is taken from beside the weights: %s", error.message);
    json_t *classes = hub_class_names(config);
    json_decref(config);
    free(path);
    return classes;
}
