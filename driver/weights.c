#include "driver/weights.h"

#include "common/base/tensor.h"
#include "common/macros.h"
#include "common/weights/blocks.h"
#include "common/weights/format.h"
#include "common/weights/new_header.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

// Generated code reaches its data with 32-bit offsets.
#define MAX_EMBEDDED_BYTES (INT64_C(3) << 29)

static const DlcState *describe_states(const Model *model) {
    DlcState *states = NEW_ARRAY(model->arena, DlcState, model->states.count);
    for (int i = 0; i < model->states.count; i++) {
        const State *state = &model->states.items[i];
        DlcTensor tensor = {.name = state->tensor.name, .type = state->tensor.type, .rank = state->tensor.shape.rank};
        for (int axis = 0; axis < tensor.rank; axis++)
            tensor.dims[axis] = dim_at(state->tensor.shape.dims[axis], 1);
        states[i] = (DlcState){tensor, state->role, state->owner, .trained = state->trained, .compact = state->compact};
    }
    return states;
}

// Asks the runtime's own loader, so that what is accepted here is accepted when the executable runs.
static bool fits_model(const Model *model, const WeightsRequest *request, const WeightFiles *files, Match *matches,
                       Error *error) {
    DlcProgram program = {.states = describe_states(model),
                          .state_count = model->states.count,
                          .ties = model->ties.items,
                          .tie_count = model->ties.count,
                          .adapters = model->adapters.items,
                          .adapter_count = model->adapters.count};
    return match_weights(&program, request, files, matches, stderr, error) ||
           FAIL_WITHIN(error, "cannot embed %s: ", request->sources->path);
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

// A tensor on its way into the executable.
typedef struct {
    const DlcState *state;
    const Match *match;
    int64_t bytes;
} Chosen;

typedef VEC(Chosen) Tensors;

// Those that may be read where they lie come first, so that they are aligned.
static Tensors choose_tensors(const Model *model, const Match *matches) {
    const DlcState *states = describe_states(model);
    Tensors chosen = {0};
    for (int plain = 0; plain < 2; plain++)
        for (int i = 0; i < model->states.count; i++) {
            if (!matches[i].tensor || (states[i].compact == DLC_STORAGE_PLAIN) != plain)
                continue;
            Chosen tensor = {&states[i], &matches[i], matches[i].tensor->bytes};
            if (states[i].compact == DLC_STORAGE_INT8)
                tensor.bytes = dlc_storage_bytes(DLC_STORAGE_INT8, dlc_tensor_elements(&states[i].tensor));
            vec_push(model->arena, &chosen, tensor);
        }
    return chosen;
}

// It gets the program's name. For blocks, see common/weights/blocks.h.
static bool describe_tensor(NewHeader *header, const Chosen *chosen, Error *error) {
    const DlcTensor *declared = &chosen->state->tensor;
    const StoredTensor *stored = chosen->match->tensor;
    if (chosen->state->compact != DLC_STORAGE_INT8)
        return new_header_add(header, declared->name, stored->dtype, stored->rank, stored->dims, error);
    int64_t dims[] = {declared->dims[0], declared->dims[1] / DLC_BLOCK_ELEMENTS, sizeof(DlcBlock)};
    return new_header_add(header, declared->name, "U8", COUNT_OF(dims), dims, error);
}

// Sets the bytes that the tensors will take.
static bool append_header(const WeightFiles *files, Tensors chosen, Text *out, int64_t *tensor_bytes, Error *error) {
    NewHeader header;
    bool ok = new_header_open(&header, choose_metadata(files), error);
    FOR_EACH (each, chosen)
        ok = ok && describe_tensor(&header, each, error);
    int64_t bytes = 0;
    char *encoded = ok ? new_header_encode(&header, DLC_ALIGNMENT, &bytes, error) : NULL;
    *tensor_bytes = header.tensor_bytes;
    new_header_close(&header);
    if (!encoded)
        return FAIL_WITHIN(error, "cannot embed %s: ", files->items->source->path);
    text_append(out, encoded, bytes);
    free(encoded);
    return true;
}

static bool write_tensor(const Chosen *chosen, char *to, Error *error) {
    if (chosen->state->compact != DLC_STORAGE_INT8)
        return safetensors_read(&chosen->match->file->contents, chosen->match->tensor, 0, to, chosen->bytes, error);
    BlockReader reader;
    bool ok = block_reader_open(&reader, chosen->state, chosen->match, error);
    int64_t total = dlc_tensor_elements(&chosen->state->tensor);
    for (int64_t done = 0; ok && done < total; done += VALUES_AT_ONCE)
        ok = read_blocks(&reader, done, MIN(VALUES_AT_ONCE, total - done), (DlcBlock *)to + done / DLC_BLOCK_ELEMENTS,
                         error);
    block_reader_close(&reader);
    return ok;
}

static bool copy_matches(const Model *model, const WeightFiles *files, const Match *matches, Text *out, Error *error) {
    Tensors chosen = choose_tensors(model, matches);
    int64_t bytes = 0;
    if (!append_header(files, chosen, out, &bytes, error))
        return false;
    if (bytes > MAX_EMBEDDED_BYTES)
        return FAIL(error, "the weights in %s take %s, and at most %s can be embedded. Keep them beside the executable",
                    files->items->source->path, describe_bytes(bytes).text, describe_bytes(MAX_EMBEDDED_BYTES).text);
    out->capacity = out->length + bytes + 1;
    out->bytes = memcpy(arena_alloc(out->arena, out->capacity), out->bytes, out->length);
    FOR_EACH (each, chosen) {
        if (!write_tensor(each, out->bytes + out->length, error))
            return false;
        out->length += each->bytes;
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
    WeightsRequest request = {sources, count, .for_training = entries_graph(&model->entries, DLC_TASK_TRAIN) != NULL,
                              .for_embedding = true};
    Match *matches = NEW_ARRAY(model->arena, Match, model->states.count);
    bool copied = weight_files_open(&files, &request, &error) && fits_model(model, &request, &files, matches, &error) &&
                  copy_matches(model, &files, matches, out, &error);
    weight_files_close(&files);
    if (!copied)
        report(SEVERITY_ERROR, (Location){0}, "%s", error.message);
    return copied;
}
