#include "driver/weights.h"

#include "common/base/tensor.h"
#include "common/weights/format.h"
#include "common/weights/matching.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

// Generated code reaches its data with 32-bit offsets.
#define MAX_EMBEDDED_BYTES (INT64_C(3) << 29)

// Asks the runtime's own loader, so that what is accepted here is accepted when the executable runs.
static bool fits_model(const Model *model, const WeightsRequest *request, const WeightFiles *files, Match *matches,
                       Error *error) {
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
                          .tie_count = model->ties.count,
                          .adapters = model->adapters.items,
                          .adapter_count = model->adapters.count};
    if (match_weights(&program, request, files, matches, stderr, error))
        return true;
    char *advice = strstr(error->message, "\n  --"); // about flags that only the executable has
    if (advice)
        *advice = '\0';
    return FAIL_WITHIN(error, "cannot embed %s: ", request->sources->path);
}

// That of all files, with what a config.json says of the classes. A later file's replaces an earlier one's.
static json_t *choose_metadata(const WeightFiles *files) {
    json_t *metadata = json_object();
    for (const WeightFile *file = files->items; file < files->items + files->count; file++) {
        json_object_update(metadata, json_object_get(file->contents.header, "__metadata__"));
        bool is_later_shard = file > files->items && file[-1].source == file->source;
        json_t *classes = is_later_shard ? NULL : weight_file_classes(file, stderr);
        char *text = classes ? json_dumps(classes, JSON_COMPACT) : NULL;
        if (text)
            json_object_set_new(metadata, KEY_CLASSES, json_string(text));
        if (file->is_published)
            json_object_set_new(metadata, KEY_PUBLISHED, json_string("1"));
        free(text);
        json_decref(classes);
    }
    json_object_del(metadata, KEY_CHECKSUM);
    json_object_del(metadata, KEY_RUN);
    json_object_del(metadata, KEY_BASE);
    return metadata;
}

// The tensors get the program's names. Gives the bytes that they will take.
static int64_t append_header(const Model *model, const WeightFiles *files, const Match *matches, Text *out) {
    json_t *header = json_pack("{so}", "__metadata__", choose_metadata(files));
    json_int_t end = 0;
    for (int i = 0; i < model->states.count; i++) {
        const StoredTensor *tensor = matches[i].tensor;
        if (!tensor)
            continue;
        json_t *entry = json_copy(json_object_get(matches[i].file->contents.header, tensor->name));
        json_object_set_new(entry, "data_offsets", json_pack("[II]", end, end + tensor->bytes));
        json_object_set_new(header, model->states.items[i].tensor.name, entry);
        end += tensor->bytes;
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

static bool copy_matches(const Model *model, const WeightFiles *files, const Match *matches, Text *out, Error *error) {
    int64_t bytes = append_header(model, files, matches, out);
    if (bytes > MAX_EMBEDDED_BYTES)
        return FAIL(error, "the weights in %s take %s, and at most %s can be embedded. Keep them beside the executable",
                    files->items->source->path, describe_bytes(bytes).text, describe_bytes(MAX_EMBEDDED_BYTES).text);
    out->capacity = out->length + bytes + 1;
    out->bytes = memcpy(arena_alloc(out->arena, out->capacity), out->bytes, out->length);
    for (const Match *match = matches; match < matches + model->states.count; match++) {
        if (!match->tensor)
            continue;
        if (!safetensors_read(&match->file->contents, match->tensor, 0, out->bytes + out->length, match->tensor->bytes,
                              error))
            return false;
        out->length += match->tensor->bytes;
    }
    return true;
}

bool weights_for_embedding(const Model *model, const char *const *paths, int count, Text *out) {
    Error error;
    WeightFiles files;
    WeightSource *sources = NEW_ARRAY(model->arena, WeightSource, count);
    for (int i = 0; i < count; i++)
        sources[i].path = paths[i];
    // An executable that can train may start with a new head.
    WeightsRequest request = {sources, count, .for_training = entries_graph(&model->entries, DLC_TASK_TRAIN) != NULL};
    Match *matches = NEW_ARRAY(model->arena, Match, model->states.count);
    bool copied = weight_files_open(&files, &request, &error) && fits_model(model, &request, &files, matches, &error) &&
                  copy_matches(model, &files, matches, out, &error);
    weight_files_close(&files);
    if (!copied)
        report(SEVERITY_ERROR, (Location){0}, "%s", error.message);
    return copied;
}
