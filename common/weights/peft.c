#include "common/weights/peft.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/macros.h"
#include "common/weights/hub.h"

static bool is_set(const json_t *value) {
    return value && !json_is_null(value) && !json_is_false(value) &&
           !(json_is_object(value) && !json_object_size(value));
}

// The first setting by which the adapters do more than add their product to the weights as published; or NULL.
static const char *find_variant(const json_t *config) {
    static const char *const keys[] = {"use_dora",     "alpha_pattern", "rank_pattern",           "layer_replication",
                                       "loftq_config", "arrow_config",  "alora_invocation_tokens"};
    const char *type = json_string_value(json_object_get(config, "peft_type"));
    const char *start = json_string_value(json_object_get(config, "init_lora_weights"));
    if (!type || strcmp(type, "LORA") != 0)
        return "peft_type";
    if (start && strcmp(start, "gaussian") != 0) // most others take their first values out of the weights
        return "init_lora_weights";
    for (int i = 0; i < COUNT_OF(keys); i++)
        if (is_set(json_object_get(config, keys[i])))
            return keys[i];
    return NULL;
}

static bool check_scale(const DlcProgram *program, const WeightFile *file, const Match *matches, const json_t *config,
                        Error *error) {
    double rank = json_number_value(json_object_get(config, "r"));
    double alpha = json_number_value(json_object_get(config, "lora_alpha"));
    if (json_is_true(json_object_get(config, "use_rslora")))
        alpha *= sqrt(rank);
    for (int64_t i = 0; i < program->adapter_count; i++) {
        const DlcAdapter *adapter = &program->adapters[i];
        double own_alpha = adapter->scale * (double)program->states[adapter->down].tensor.dims[0];
        if (matches[adapter->down].file == file && !(fabs(own_alpha - alpha) <= 1e-6 * own_alpha))
            return FAIL(error,
                        "the adapters of %s need an alpha of %.7g, and the program's is %g; in an imported "
                        "program, -D lora_alpha=%.7g sets it",
                        file->path, alpha, own_alpha, alpha);
    }
    return true;
}

bool peft_check(const DlcProgram *program, const WeightFile *file, const Match *matches, Error *error) {
    char *path = path_beside(file->path, "adapter_config.json", error);
    json_t *config = path ? hub_read_json(path, error) : NULL;
    const char *variant = find_variant(config);
    bool ok = config &&
              (!variant || FAIL(error, "%s: only plain LoRA is supported, and its %s says otherwise", path, variant)) &&
              check_scale(program, file, matches, config, error);
    json_decref(config);
    free(path);
    return ok;
}
