#include "common/weights/base.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "common/macros.h"
#include "common/weights/convert.h"
#include "common/weights/format.h"

enum { BASE_VERSION = 1, VALUES_HASHED = 256 };

typedef struct BaseWeight {
    bool is_in_base;
    bool is_hashed; // not if it is built into the executable, perhaps quantised, so that its values tell nothing
    uint64_t hash;  // of its name and its first values
} BaseWeight;

// The fingerprint is the sum of the hashes. Files have this in its place if some weight has none.
static const uint64_t UNKNOWN_FINGERPRINT = 0;

bool base_has(const Base *base, int64_t state) {
    return base && base->weights && base->weights[state].is_in_base;
}

void base_free(Base *base) {
    free(base->weights);
    base->weights = NULL;
}

bool holds_only_adapters(const WeightFile *file) {
    return file->is_peft || safetensors_metadata(&file->contents, KEY_BASE);
}

// The values count as f32, so a copy of the weights in a wider type is the same base.
static bool add_to_base(const char *name, const Match *match, BaseWeight *weight, Error *error) {
    *weight = (BaseWeight){.is_in_base = true, .is_hashed = match->tensor && !match->file->source->memory};
    if (!weight->is_hashed)
        return true;
    float values[VALUES_HASHED];
    int64_t count = MIN(VALUES_HASHED, match->tensor->elements);
    if (!read_floats(&match->file->contents, match->tensor, 0, count, values, error))
        return false;
    weight->hash = XXH64(values, count * sizeof(float), XXH64(name, strlen(name), 0));
    return true;
}

static uint64_t fingerprint_of(const Base *base, const DlcProgram *program) {
    uint64_t sum = 0;
    for (int64_t i = 0; i < program->state_count; i++) {
        const BaseWeight *weight = &base->weights[i];
        if (weight->is_in_base && !weight->is_hashed)
            return UNKNOWN_FINGERPRINT;
        sum += weight->hash;
    }
    return sum;
}

bool base_describe(const Base *base, const DlcProgram *program, char text[BASE_TEXT_BYTES]) {
    bool has_weights = false;
    for (int64_t i = 0; i < program->state_count; i++)
        has_weights |= base_has(base, i);
    if (has_weights)
        snprintf(text, BASE_TEXT_BYTES, "{\"version\":%d,\"fingerprint\":\"%016" PRIx64 "\"}", BASE_VERSION,
                 fingerprint_of(base, program));
    return has_weights;
}

// A later version may work its fingerprint out differently, so that counts as not known.
static uint64_t stored_fingerprint(const WeightFile *file) {
    json_t *json = json_loads(safetensors_metadata(&file->contents, KEY_BASE), 0, NULL);
    const char *digits = json_string_value(json_object_get(json, "fingerprint"));
    bool is_known = digits && json_integer_value(json_object_get(json, "version")) == BASE_VERSION;
    uint64_t fingerprint = is_known ? strtoull(digits, NULL, 16) : UNKNOWN_FINGERPRINT;
    json_decref(json);
    return fingerprint;
}

static bool check_fingerprints(uint64_t found, const WeightsRequest *request, const WeightFiles *files, FILE *messages,
                               Error *error) {
    for (const WeightFile *file = files->items; file < files->items + files->count; file++) {
        uint64_t expected = holds_only_adapters(file) ? stored_fingerprint(file) : UNKNOWN_FINGERPRINT;
        if (found == UNKNOWN_FINGERPRINT || expected == UNKNOWN_FINGERPRINT || expected == found)
            continue;
        if (request->resuming)
            return FAIL(error, "its adapters were trained over other weights than those of --weights");
        note(messages, "warning: the adapters of %s were trained over other weights than these", file->path);
    }
    return true;
}

bool base_update(Base *base, const DlcProgram *program, const WeightsRequest *request, const WeightFiles *files,
                 const Match *matches, FILE *messages, Error *error) {
    if (!base->weights && !(base->weights = allocate(program->state_count, sizeof(BaseWeight), error)))
        return false;
    // A run cannot count on a file that it will write over.
    bool is_runs_own =
        request->resuming || request->for_validation || (request->read_replaced && *request->read_replaced);
    for (int64_t i = 0; i < program->state_count; i++) {
        const DlcState *state = &program->states[i];
        if (!matches[i].file || state->role != DLC_STATE_WEIGHT || state->trained)
            continue;
        base->weights[i] = (BaseWeight){0};
        if (!is_runs_own && !holds_only_adapters(matches[i].file) &&
            !add_to_base(state->tensor.name, &matches[i], &base->weights[i], error))
            return false;
    }
    return check_fingerprints(fingerprint_of(base, program), request, files, messages, error);
}
