#include "common/weights/hub.h"

#include <stdlib.h>

#include "common/bytes/encoding.h"
#include "common/bytes/text_index.h"

enum { MAX_JSON_MEGABYTES = 64 };

static json_t *parse_json(Extent text, size_t flags, Error *error) {
    if (text.size > MAX_JSON_MEGABYTES << 20) {
        error_format(error, "it is larger than the limit of %d MiB", MAX_JSON_MEGABYTES);
        return NULL;
    }
    char *bytes = allocate(text.size, 1, error);
    json_t *json = NULL;
    json_error_t problem;
    if (bytes && extent_read(text, 0, bytes, text.size, error) &&
        !(json = json_loadb(bytes, text.size, flags, &problem)))
        error_format(error, "line %d is not JSON: %s", problem.line, problem.text);
    free(bytes);
    return json;
}

static json_t *read_json(const char *path, size_t flags, Error *error) {
    static const FileOptions defaults;
    Store *file = store_open(path, &defaults, error);
    if (!file)
        return NULL;
    Extent text = store_extent(file);
    json_t *json = NULL;
    if (text_to_utf8(&text, &defaults, error)) {
        json = parse_json(text, flags, error);
        store_release(text.store);
    }
    store_release(file);
    if (!json)
        error_format_prefix(error, "%s: ", path);
    return json;
}

json_t *hub_read_json(const char *path, Error *error) {
    return read_json(path, JSON_DECODE_INT_AS_REAL, error);
}

json_t *hub_read_json_with_integers(const char *path, Error *error) {
    return read_json(path, 0, error);
}

json_t *hub_shard_names(const json_t *index) {
    json_t *places = json_object_get(index, "weight_map"), *names = json_array();
    TextIndex seen = {0};
    Error ignored;
    bool ok = json_object_size(places) > 0;
    for (void *at = json_object_iter(places); ok && at; at = json_object_iter_next(places, at)) {
        json_t *shard = json_object_iter_value(at);
        const char *name = json_string_value(shard);
        ok = name && (text_index_find(&seen, span_of(name)) ||
                      (text_index_put(&seen, span_of(name), 0, &ignored) && json_array_append(names, shard) == 0));
    }
    text_index_free(&seen);
    if (ok)
        return names;
    json_decref(names);
    return NULL;
}

json_t *hub_class_names(const json_t *config) {
    const json_t *numbered = json_object_get(config, "id2label");
    json_t *names = json_object_size(numbered) ? json_array() : NULL;
    for (size_t i = 0; names && i < json_object_size(numbered); i++) {
        char key[24];
        snprintf(key, sizeof key, "%zu", i);
        json_t *name = json_object_get(numbered, key);
        if (!json_is_string(name) || json_array_append(names, name) != 0) {
            json_decref(names);
            names = NULL;
        }
    }
    return names;
}
