#include "driver/weights.h"

#include "common/base/tensor.h"
#include "common/weights/format.h"
#include "common/weights/matching.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

// Generated code reaches its data with 32-bit offsets.
#define MAX_EMBEDDED_BYTES (INT64_C(3) << 29)

typedef struct {
    const Safetensors *file;
    const StoredTensor *tensor;
} Chosen;

typedef VEC(Chosen) Tensors;

// Asks the runtime's own loader, so that what is accepted here is accepted when the executable runs.
static bool fits_model(const Model *model, const WeightsRequest *request, const WeightFiles *files, Error *error) {
    DlcState *states = NEW_ARRAY(model->arena, DlcState, model->states.count);
    for (int i = 0; i < model->states.count; i++) {
        const State *state = &model->states.items[i];
        DlcTensor tensor = {.name = state->tensor.name, .type = state->tensor.type, .rank = state->tensor.shape.rank};
        for (int axis = 0; axis < tensor.rank; axis++)
            tensor.dims[axis] = dim_constant(state->tensor.shape.dims[axis]);
        states[i] = (DlcState){tensor, state->role, state->owner, .trained = state->trained};
    }
    DlcProgram program = {.states = states,
                          .state_count = model->states.count,
                          .ties = model->ties.items,
                          .tie_count = model->ties.count};
    Match *matches = NEW_ARRAY(model->arena, Match, model->states.count);
    if (match_weights(&program, request, files, matches, NULL, error))
        return true;
    char *advice = strstr(error->message, "\n  --"); // about flags that only the executable has
    if (advice)
        *advice = '\0';
    return FAIL_WITHIN(error, "cannot embed %s: ", request->sources->path);
}

// That of the first file, with what its config.json says of the classes.
static json_t *choose_metadata(const WeightFile *file) {
    json_t *stored = json_object_get(file->contents.header, "__metadata__");
    json_t *metadata = json_is_object(stored) ? json_copy(stored) : json_object();
    json_object_del(metadata, KEY_CHECKSUM);
    json_object_del(metadata, KEY_RUN);
    json_t *classes = weight_file_classes(file, stderr);
    char *text = classes ? json_dumps(classes, JSON_COMPACT) : NULL;
    if (text)
        json_object_set_new(metadata, KEY_CLASSES, json_string(text));
    free(text);
    json_decref(classes);
    return metadata;
}

// Gives the bytes that the tensors will take.
static int64_t append_header(const WeightFiles *files, Tensors chosen, Text *out) {
    json_t *header = json_pack("{so}", "__metadata__", choose_metadata(&files->items[0]));
    json_int_t end = 0;
    FOR_EACH (each, chosen) {
        json_t *entry = json_copy(json_object_get(each->file->header, each->tensor->name));
        json_object_set_new(entry, "data_offsets", json_pack("[II]", end, end + each->tensor->bytes));
        json_object_set_new(header, each->tensor->name, entry);
        end += each->tensor->bytes;
    }
    char *text = json_dumps(header, JSON_COMPACT);
    ENSURE(text);
    int64_t length = (int64_t)strlen(text), padded = length + (-length & 7);
    text_append(out, &padded, sizeof padded);
    text_printf(out, "%-*s", (int)padded, text);
    free(text);
    json_decref(header);
    return end;
}

static Tensors choose_tensors(Arena *arena, const WeightFiles *files) {
    Tensors chosen = {0};
    for (const WeightFile *each = files->items; each < files->items + files->count; each++) {
        const Safetensors *file = &each->contents;
        for (int64_t i = 0; i < file->count; i++) {
            Chosen tensor = {file, &file->tensors[i]};
            if (strncmp(file->tensors[i].name, RESUME_PREFIX, strlen(RESUME_PREFIX)) != 0)
                vec_push(arena, &chosen, tensor);
        }
    }
    return chosen;
}

static bool copy_files(const WeightFiles *files, const char *path, Text *out, Error *error) {
    Tensors chosen = choose_tensors(out->arena, files);
    int64_t bytes = append_header(files, chosen, out);
    if (bytes > MAX_EMBEDDED_BYTES)
        return FAIL(error, "the weights in %s take %s, and at most %s can be embedded. Keep them beside the executable",
                    path, describe_bytes(bytes).text, describe_bytes(MAX_EMBEDDED_BYTES).text);
    out->capacity = out->length + bytes + 1;
    out->bytes = memcpy(arena_alloc(out->arena, out->capacity), out->bytes, out->length);
    FOR_EACH (each, chosen) {
        if (!safetensors_read(each->file, each->tensor, 0, out->bytes + out->length, each->tensor->bytes, error))
            return false;
        out->length += each->tensor->bytes;
    }
    return true;
}

bool weights_for_embedding(const Model *model, const char *path, Text *out) {
    Error error;
    WeightFiles files;
    WeightsRequest request = {.sources = &(WeightSource){.path = path}, .count = 1};
    bool copied = weight_files_open(&files, &request, &error) && fits_model(model, &request, &files, &error) &&
                  copy_files(&files, path, out, &error);
    weight_files_close(&files);
    if (!copied)
        report(SEVERITY_ERROR, (Location){0}, "%s", error.message);
    return copied;
}
