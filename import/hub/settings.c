#include "import/hub/settings.h"

#include "common/base/file.h"
#include "common/bytes/span.h"
#include "common/macros.h"
#include "import/shared/spelling.h"
#include "support/diagnostic.h"

#include <math.h>

enum { MOST_PROBLEMS_SHOWN = 20, MOST_CHARACTERS_SHOWN = 100 };

typedef struct {
    Arena *arena;
    json_t *config;
    Text arguments, problems;
    int problem_count;
    bool has_unknown;
} Reading;

bool is_whole_number(const json_t *value, int least) {
    double number = json_number_value(value);
    return json_is_number(value) && number == trunc(number) && number >= least && number <= INT32_MAX;
}

int setting_number(const json_t *config, const char *key, int otherwise) {
    const json_t *value = key ? json_object_get(config, key) : NULL;
    return is_whole_number(value, -INT32_MAX) ? (int)json_number_value(value) : otherwise;
}

const char *describe_json(Arena *arena, const json_t *value) {
    if (is_whole_number(value, -INT32_MAX))
        return arena_format(arena, "%.0f", json_number_value(value));
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    if (!text)
        return "missing";
    const char *ellipsis = strlen(text) > MOST_CHARACTERS_SHOWN ? "..." : "";
    const char *shown = arena_format(arena, "%.*s%s", MOST_CHARACTERS_SHOWN, text, ellipsis);
    free(text);
    return shown;
}

// `why` goes on from "KEY is VALUE, ".
static void refuse(Reading *reading, const char *key, const json_t *value, const char *why) {
    if (reading->problem_count++ < MOST_PROBLEMS_SHOWN)
        text_printf(&reading->problems, "\n  %.*s is %s, %s", MOST_CHARACTERS_SHOWN, spell_comment(reading->arena, key),
                    describe_json(reading->arena, value), why);
}

static void add_argument(Reading *reading, const char *name, const char *value) {
    text_printf(&reading->arguments, "  %s = %s,\n", name, value);
}

static bool is_text(const json_t *value, const char *text) {
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

static bool is_given(const json_t *value) {
    return value && !json_is_null(value);
}

static bool is_positive(const json_t *value) {
    return json_number_value(value) > 0;
}

// The function for one of transformers' names, or NULL.
static const char *activation_named(const char *name) {
    static const char *const names[][2] = {
        {"gelu", "gelu"},           {"gelu_python", "gelu"},
        {"gelu_new", "gelu_tanh"},  {"gelu_pytorch_tanh", "gelu_tanh"},
        {"gelu_fast", "gelu_tanh"}, {"relu", "relu"},
        {"silu", "silu"},           {"swish", "silu"},
        {"tanh", "tanh"},           {"sigmoid", "sigmoid"},
    };
    for (int i = 0; name && i < COUNT_OF(names); i++)
        if (strcmp(name, names[i][0]) == 0)
            return names[i][1];
    return NULL;
}

// ---- Settings with a structure of their own ----

static const char *spell_number(Reading *reading, const json_t *value) {
    return spell_double(reading->arena, json_number_value(value));
}

// The call of a scaling layer, whose arguments must all be there. They are then taken out of `rest`.
static const char *take_scaling(Reading *reading, const char *layer, const char *const *keys, json_t *rest) {
    Text call = {.arena = reading->arena};
    for (const char *const *key = keys; *key; key++) {
        const json_t *value = json_object_get(rest, *key);
        if (!is_positive(value))
            refuse(reading, *key, value, "but the scaling of rotary positions needs a positive number");
        text_printf(&call, "%s%s = %s", key == keys ? "" : ",\n      ", *key, spell_number(reading, value));
        json_object_del(rest, *key);
    }
    return arena_format(reading->arena, "%s(%s%s)", layer, keys[1] ? "\n      " : "", text_string(&call));
}

// transformers 5 writes `rope_parameters`, with the base inside. Before, the base stood beside `rope_scaling`.
static void read_rope(Reading *reading, const char *key, json_t *rope) {
    static const char *const linear[] = {"factor", NULL};
    static const char *const llama3[] = {"factor", "low_freq_factor", "high_freq_factor",
                                         "original_max_position_embeddings", NULL};
    const json_t *newer = json_object_get(reading->config, "rope_parameters");
    if (!json_is_object(rope) || (is_given(newer) && newer != rope)) {
        refuse(reading, key, rope, json_is_object(rope) ? "and rope_parameters is set too" : "which is not an object");
        return;
    }
    const json_t *type = json_object_get(rope, json_object_get(rope, "rope_type") ? "rope_type" : "type");
    if (type && !is_text(type, "default") && !is_text(type, "linear") && !is_text(type, "llama3")) {
        refuse(reading, key, rope, "but the types that are supported are default, linear and llama3");
        return;
    }
    json_t *rest = json_copy(rope), *value;
    if (is_text(type, "linear"))
        add_argument(reading, "rope_scaling", take_scaling(reading, "LinearRopeScaling", linear, rest));
    if (is_text(type, "llama3"))
        add_argument(reading, "rope_scaling", take_scaling(reading, "Llama3RopeScaling", llama3, rest));
    const json_t *outer_base = json_object_get(reading->config, "rope_theta");
    const char *member;
    json_object_foreach(rest, member, value) {
        bool is_base = strcmp(member, "rope_theta") == 0 && is_positive(value);
        bool says_nothing = strcmp(member, "type") == 0 || strcmp(member, "rope_type") == 0 ||
                            (strcmp(member, "partial_rotary_factor") == 0 && json_number_value(value) == 1);
        const char *path = arena_format(reading->arena, "%s.%s", key, member);
        if (is_base && !is_given(outer_base))
            add_argument(reading, member, spell_number(reading, value));
        else if (is_base && !json_equal(value, outer_base))
            refuse(reading, path, value, "but rope_theta differs");
        else if (!is_base && !says_nothing)
            refuse(reading, path, value, "which is not supported");
    }
    json_decref(rest);
}

// T5's "gated-gelu" stands for two settings, which newer files give as well.
static void read_feed_forward(Reading *reading, const char *key, const json_t *value) {
    const char *name = json_is_string(value) ? json_string_value(value) : "";
    bool is_gated = has_prefix(name, "gated-");
    const char *bare_name = is_gated ? name + strlen("gated-") : name;
    const char *activation = activation_named(strcmp(name, "gated-gelu") == 0 ? "gelu_new" : bare_name);
    if (!activation)
        refuse(reading, key, value, "which is not supported");
    if (activation && !is_given(json_object_get(reading->config, "dense_act_fn")))
        add_argument(reading, "dense_act_fn", activation);
    if (is_gated && !is_given(json_object_get(reading->config, "is_gated_act")))
        add_argument(reading, "is_gated_act", "true");
}

// Qwen2's list must be the one that its other settings give.
static void check_layer_types(Reading *reading, const char *key, const json_t *types) {
    enum { USUAL_LAYERS = 32, USUAL_FULL_LAYERS = 28 }; // the defaults of Qwen2Config
    const json_t *config = reading->config;
    bool slides = json_is_true(json_object_get(config, "use_sliding_window")) &&
                  !json_is_null(json_object_get(config, "sliding_window"));
    int count = (int)json_array_size(types);
    int first = slides ? setting_number(config, "max_window_layers", USUAL_FULL_LAYERS) : count;
    bool agrees = count == setting_number(config, "num_hidden_layers", USUAL_LAYERS);
    for (int i = 0; i < count; i++)
        agrees &= is_text(json_array_get(types, i), i >= first ? "sliding_attention" : "full_attention");
    if (!agrees)
        refuse(reading, key, types,
               "but only the list that use_sliding_window and max_window_layers give is supported");
}

static void check_fixed(Reading *reading, const Setting *setting, const json_t *value) {
    json_t *supported = json_loads(setting->value, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    if (!json_equal(value, supported))
        refuse(reading, setting->key, value, arena_format(reading->arena, "but only %s is supported", setting->value));
    json_decref(supported);
}

// ---- Plain settings ----

// NULL, with what it should have been in `why`, unless the value suits the kind.
static const char *spell_plain(Reading *reading, SettingKind kind, const json_t *value, const char **why) {
    double number = json_number_value(value);
    switch (kind) {
    case SETTING_TOKEN:
        *why = "which is not a whole number";
        return is_whole_number(value, -1) ? describe_json(reading->arena, value) : NULL;
    case SETTING_REAL:
        *why = "which is not a positive number";
        return is_positive(value) ? spell_number(reading, value) : NULL;
    case SETTING_SHARE:
        *why = "which is not a number from 0 to 1";
        return json_is_number(value) && number >= 0 && number <= 1 ? spell_number(reading, value) : NULL;
    case SETTING_TRUTH:
    case SETTING_OWN_TRUTH:
        *why = "which is neither true nor false";
        return json_is_boolean(value) ? describe_json(reading->arena, value) : NULL;
    case SETTING_ACTIVATION:
        *why = "but the activations that are supported are gelu, gelu_new, relu, silu, tanh and sigmoid";
        return activation_named(json_string_value(value));
    case SETTING_COUNT:
    case SETTING_WINDOW:
    case SETTING_OWN_COUNT:
        *why = "which is not a positive whole number";
        return is_whole_number(value, 1) ? describe_json(reading->arena, value) : NULL;
    default: INTERNAL_ERROR("a setting of kind %d is not plain", kind);
    }
}

static void read_plain(Reading *reading, const Setting *setting, const json_t *value) {
    const char *why, *spelled = spell_plain(reading, setting->kind, value, &why);
    if (!spelled)
        refuse(reading, setting->key, value, why);
    else if (setting->kind != SETTING_OWN_COUNT && setting->kind != SETTING_OWN_TRUTH)
        add_argument(reading, setting->key, spelled);
}

static void read_setting(Reading *reading, const Setting *setting, json_t *value) {
    if (json_is_null(value) && setting->kind == SETTING_WINDOW)
        add_argument(reading, setting->key, "none");
    if (!is_given(value))
        return;
    switch (setting->kind) {
    case SETTING_ROPE: read_rope(reading, setting->key, value); break;
    case SETTING_FEED_FORWARD: read_feed_forward(reading, setting->key, value); break;
    case SETTING_LAYER_TYPES: check_layer_types(reading, setting->key, value); break;
    case SETTING_FIXED: check_fixed(reading, setting, value); break;
    case SETTING_INERT: break;
    default: read_plain(reading, setting, value);
    }
}

// Takes the table's keys out of `unread`, so that an earlier table overrules a later one.
static void read_table(Reading *reading, const Setting *table, json_t *unread) {
    for (const Setting *setting = table; setting && setting->key; setting++) {
        read_setting(reading, setting, json_object_get(unread, setting->key));
        json_object_del(unread, setting->key);
    }
}

// transformers keeps notes of its own under names that start with `_`.
static void refuse_unknown(Reading *reading, json_t *unread) {
    const char *key;
    const json_t *value;
    json_object_foreach(unread, key, value) {
        bool is_quantized = strcmp(key, "quantization_config") == 0;
        if (*key == '_' || json_is_null(value))
            continue;
        refuse(reading, key, value,
               is_quantized ? "but only weights in floating point are supported"
                            : "and dlc does not know this setting");
        reading->has_unknown |= !is_quantized;
    }
}

static void check_divides(Reading *reading, const char *part_key, const char *whole_key) {
    int part = setting_number(reading->config, part_key, 0), whole = setting_number(reading->config, whole_key, 0);
    if (part > 0 && whole % part != 0)
        refuse(reading, part_key, json_object_get(reading->config, part_key),
               arena_format(reading->arena, "which does not divide %s, %d", whole_key, whole));
}

const char *settings_call(Arena *arena, const ImportRequest *request, const Architecture *architecture, json_t *config,
                          Error *error) {
    const Family *family = architecture->family;
    Reading reading = {arena, config, .arguments.arena = arena, .problems.arena = arena};
    FOR_EACH (key, request->ignored_settings)
        json_object_del(config, *key);
    json_t *unread = json_copy(config);
    read_table(&reading, family->settings, unread);
    read_table(&reading, architecture->settings, unread);
    read_table(&reading, common_settings, unread);
    refuse_unknown(&reading, unread);
    json_decref(unread);
    if (!is_given(json_object_get(config, "head_dim")))
        check_divides(&reading, family->heads_key, family->width_key);
    check_divides(&reading, "num_key_value_heads", family->heads_key);
    if (!reading.problem_count)
        return arena_format(arena, "%sConfig(\n%s)", architecture->prefix, text_string(&reading.arguments));
    error_format(error, "%s", text_string(&reading.problems));
    if (reading.problem_count > MOST_PROBLEMS_SHOWN)
        error_append(error, "\n  and %d more", reading.problem_count - MOST_PROBLEMS_SHOWN);
    if (reading.has_unknown)
        error_append(error, "\n  If a setting changes no result, --ignore KEY leaves it out.");
    return NULL;
}
