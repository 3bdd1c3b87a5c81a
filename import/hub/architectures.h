// The architectures of frontend/models/: what config.json may say for each, and how a task's program puts it to use.
#pragma once

#include <stdbool.h>

typedef enum { HUB_LANGUAGE_MODEL, HUB_CLASSIFICATION, HUB_TAGGING, HUB_EMBEDDING, HUB_TASK_COUNT } HubTask;

typedef enum {
    // These become the arguments of the same names. `null` leaves the default, but a window then becomes `none`.
    SETTING_COUNT,
    SETTING_WINDOW,
    SETTING_TOKEN,
    SETTING_REAL,
    SETTING_SHARE,
    SETTING_TRUTH,
    SETTING_ACTIVATION,
    // These become other arguments, or must agree with them.
    SETTING_ROPE,
    SETTING_FEED_FORWARD,
    SETTING_LAYER_TYPES,
    // These are checked, for the importer itself to read.
    SETTING_OWN_COUNT,
    SETTING_OWN_TRUTH,
    SETTING_FIXED, // only `value` is supported
    SETTING_INERT, // it changes no result of any task here
} SettingKind;

typedef struct {
    const char *key;
    SettingKind kind;
    const char *value; // as JSON
} Setting;

// Source text for one task. `@` stands for the architecture's prefix.
typedef struct {
    const char *class_name; // in transformers, after the architecture's name. NULL if the task is not supported.
    const char *layers;     // the statements that make them
    const char *result;     // the logits, or for an embedding the states
} Wiring;

// What related architectures share.
typedef struct {
    const Setting *settings; // ends with a NULL key
    const char *width_key, *heads_key, *positions_key;
    const char *backbone, *lora_targets;
    const char *language_program; // which of programs/ makes it a language model
    Wiring wirings[HUB_TASK_COUNT];
    const char *tied_head, *own_head; // a language model's, if `tie_word_embeddings` chooses
    bool ties_by_default, has_segments;
} Family;

typedef struct {
    const char *model_type;
    const char *name;            // with which its classes start in transformers
    const char *source, *prefix; // its file in frontend/models/, and how its layers start there
    const Family *family;
    const Setting *settings; // beyond its family's, or NULL
    int positions;           // unless config.json says
    bool skips_positions;    // they start after `pad_token_id`
} Architecture;

// It ends with a NULL model_type.
extern const Architecture architectures[];

// What any config.json may have.
extern const Setting common_settings[];
