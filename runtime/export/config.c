#include "runtime/export/parts.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/file.h"
#include "common/macros.h"
#include "common/weights/format.h"
#include "common/weights/hub.h"

// The weight that scores the classes, by transformers' names for it; or -1.
static int64_t find_class_head(const DlcProgram *program) {
    static const char *const names[] = {"classifier.weight", "classifier.out_proj.weight", "score.weight"};
    for (int64_t i = 0; i < program->state_count; i++)
        for (int name = 0; name < COUNT_OF(names); name++)
            if (strcmp(program->states[i].tensor.name, names[name]) == 0)
                return i;
    return -1;
}

// The labels that training found in its data, if there are that many. A new reference, or NULL.
static json_t *trained_labels(const WeightFile *file, size_t count) {
    const char *text = safetensors_metadata(&file->contents, KEY_LABELS), *input;
    json_t *maps = text ? json_loads(text, 0, NULL) : NULL, *names, *found = NULL;
    json_object_foreach(maps, input, names) {
        if (!found && json_array_size(names) == count)
            found = json_incref(names);
    }
    json_decref(maps);
    return found;
}

// A new reference, or NULL if the classes have no names.
static json_t *choose_labels(const Exporter *exporter, const json_t *config, int64_t head) {
    size_t count = exporter->program->states[head].tensor.dims[0];
    json_t *names = json_incref(json_object_get(exporter->declared, "labels"));
    if (!names)
        names = trained_labels(exporter->matches[head].file, count);
    if (!names && exporter->in_origin[head].file)
        names = hub_class_names(config);
    return names;
}

static void set_labels(const Exporter *exporter, json_t *config, int64_t head) {
    json_t *names = choose_labels(exporter, config, head), *by_number = json_object(), *by_name = json_object();
    for (json_int_t i = 0; i < exporter->program->states[head].tensor.dims[0]; i++) {
        char number[24], unnamed[32];
        snprintf(number, sizeof number, "%lld", i);
        snprintf(unnamed, sizeof unnamed, "LABEL_%lld", i);
        const char *name = json_string_value(json_array_get(names, i));
        json_object_set_new(by_number, number, json_string(name ? name : unnamed));
        json_object_set_new(by_name, name ? name : unnamed, json_integer(i));
    }
    json_object_set_new(config, "id2label", by_number);
    json_object_set_new(config, "label2id", by_name);
    json_object_del(config, "num_labels");
    json_object_del(config, "_num_labels");
    if (!exporter->in_origin[head].file)
        json_object_del(config, "problem_type");
    json_decref(names);
}

// With the fewest digits that keep every number. For free(), or NULL.
static char *spell_config(const json_t *config) {
    char *text = NULL;
    bool is_exact = false;
    for (int digits = DBL_DIG; !is_exact && digits <= DBL_DECIMAL_DIG; digits++) {
        free(text);
        text = json_dumps(config, JSON_INDENT(2) | JSON_REAL_PRECISION(digits));
        json_t *read = text ? json_loads(text, 0, NULL) : NULL;
        is_exact = json_equal(read, config);
        json_decref(read);
    }
    return text;
}

static bool write_config(const json_t *config, const char *path, Error *error) {
    AtomicFile file = {0};
    char *text = spell_config(config);
    bool ok = (text || FAIL_OUT_OF_MEMORY(error)) && atomic_file_open(&file, path, error);
    if (ok)
        fprintf(file.stream, "%s\n", text);
    free(text);
    return ok && atomic_file_commit(&file, error);
}

bool export_config(const Exporter *exporter, const char *path, Error *error) {
    char *origin = path_beside(exporter->origin->path, "config.json", error);
    json_t *config = origin ? hub_read_json_with_integers(origin, error) : NULL;
    bool ok = config && (json_is_object(config) || FAIL(error, "%s is not a JSON object", origin));
    if (ok) {
        const char *type = exporter->request->type == DLC_BF16 ? "bfloat16" : "float32";
        int64_t head = find_class_head(exporter->program);
        // transformers 5 renamed the key, and reads either.
        json_object_del(config, "dtype");
        json_object_set_new(config, "torch_dtype", json_string(type));
        if (exporter->class_name)
            json_object_set(config, "architectures", json_object_get(exporter->declared, "architectures"));
        if (head >= 0)
            set_labels(exporter, config, head);
        ok = write_config(config, path, error);
    }
    json_decref(config);
    free(origin);
    return ok;
}
