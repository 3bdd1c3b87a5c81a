#include "runtime/run/state.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

#include "common/weights/format.h"

// Each whole number of the state: its key, and where it is kept.
#define WHOLE_FIELDS(FIELD)                                                                                            \
    FIELD("seed", state->order.seed)                                                                                   \
    FIELD("shuffle", state->order.shuffle)                                                                             \
    FIELD("batch_size", state->order.batch_size)                                                                       \
    FIELD("epoch", state->position.epoch)                                                                              \
    FIELD("row", state->position.row)                                                                                  \
    FIELD("data_rows", state->data_rows)                                                                               \
    FIELD("validation_rows", state->validation_rows)                                                                   \
    FIELD("logged_step", state->logged_step)                                                                           \
    FIELD("validated_step", state->validated_step)                                                                     \
    FIELD("best_step", state->best_step)                                                                               \
    FIELD("stale_validations", state->stale_validations)                                                               \
    FIELD("loss_rows", session->loss_rows)

// As text, since a flag may be infinite.
static json_t *encode_flag(float value) {
    return json_sprintf("%.9g", value);
}

char *run_state_encode(const RunState *state, const Session *session, Error *error) {
    const DlcProgram *program = session->program;
    json_t *object =
        json_pack("{sf sf s{} s{} sI sI sO*}", "best_score", state->best_score, "loss_sum", session->loss_sum, "flags",
                  "default_flags", "default_batch_size", (json_int_t)program->batch_size, "score_basis",
                  (json_int_t)state->score_basis, "fingerprints", state->fingerprints);
    json_t *flags = json_object_get(object, "flags"), *defaults = json_object_get(object, "default_flags");
    bool ok = true;
#define ENCODE(key, place) ok &= json_object_set_new(object, key, json_integer((json_int_t)(place))) == 0;
    WHOLE_FIELDS(ENCODE)
    for (int64_t i = 0; i < program->flag_count; i++) {
        const DlcFlag *flag = &program->flags[i];
        ok &= json_object_set_new(flags, flag->name, encode_flag(session->flags[i])) == 0;
        ok &= json_object_set_new(defaults, flag->name, encode_flag((float)flag->value)) == 0;
    }
    char *text = ok ? json_dumps(object, JSON_COMPACT) : NULL;
    json_decref(object);
    if (!text)
        error_out_of_memory(error);
    return text;
}

// A flag or the batch size, which a command line may override.
typedef struct {
    const char *name;
    double used, old_default, new_default; // the first two are NaN if the checkpoint does not say
} Setting;

static double resumed_value(Setting setting, FILE *messages) {
    if (isnan(setting.used))
        return setting.new_default;
    if (setting.used == setting.new_default || setting.old_default == setting.new_default)
        return setting.used;
    if (setting.used == setting.old_default) {
        note(messages,
             "warning: the default of %s has changed from %g to %g, which applies unless the command line gives one",
             setting.name, setting.old_default, setting.new_default);
        return setting.new_default;
    }
    note(messages, "warning: the run keeps its %s of %g, though the default is %g; the command line can change that",
         setting.name, setting.used, setting.new_default);
    return setting.used;
}

static double decode_flag(const json_t *object, const char *key, const char *name) {
    const char *text = json_string_value(json_object_get(json_object_get(object, key), name));
    return text ? strtof(text, NULL) : NAN;
}

static void resume_settings(RunState *state, Session *session, const json_t *object, bool is_edited) {
    const DlcProgram *program = session->program;
    for (int64_t i = 0; i < program->flag_count; i++) {
        const char *name = program->flags[i].name;
        double new_default = (float)program->flags[i].value;
        Setting flag = {name, decode_flag(object, "flags", name),
                        is_edited ? decode_flag(object, "default_flags", name) : new_default, new_default};
        session->flags[i] = (float)resumed_value(flag, session->options.messages);
    }
    const json_t *old_size = json_object_get(object, "default_batch_size");
    Setting size = {"batch_size", (double)state->order.batch_size, old_size ? json_number_value(old_size) : NAN,
                    (double)program->batch_size};
    if (is_edited)
        state->order.batch_size = (int64_t)resumed_value(size, session->options.messages);
}

static bool decode(RunState *state, Session *session, json_t *object) {
    bool ok = json_unpack(object, "{sF sF s{}}", "best_score", &state->best_score, "loss_sum", &session->loss_sum,
                          "flags") == 0;
#define DECODE(key, place)                                                                                             \
    ok &= json_is_integer(json_object_get(object, key)) && json_integer_value(json_object_get(object, key)) >= 0;      \
    (place) = json_integer_value(json_object_get(object, key));
    WHOLE_FIELDS(DECODE)
    state->score_basis = json_integer_value(json_object_get(object, "score_basis"));
    state->fingerprints = json_incref(json_object_get(object, "fingerprints"));
    return ok && state->order.batch_size >= 1 && state->order.batch_size <= INT32_MAX &&
           state->position.row < state->data_rows;
}

bool run_state_load(RunState *state, Session *session, const char *path, Error *error) {
    Safetensors file;
    bool ok = safetensors_open(&file, path, error) && stored_verify(&file, error);
    const char *text = safetensors_metadata(&file, KEY_RUN);
    json_t *object = ok && text ? json_loads(text, 0, NULL) : NULL;
    if (ok && !text)
        ok = FAIL(error, "%s holds weights but no run to resume; start a new run from them with --weights", path);
    else if (ok && !decode(state, session, object))
        ok = FAIL(error, "%s is damaged: its %s cannot be read", path, KEY_RUN);
    bool is_edited = has_other_source(&file, session->program);
    if (ok && is_edited)
        note(session->options.messages, "warning: %s was written by a program with a different source", path);
    if (ok)
        resume_settings(state, session, object, is_edited);
    json_decref(object);
    safetensors_close(&file);
    return ok;
}
