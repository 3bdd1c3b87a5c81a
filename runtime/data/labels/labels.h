// Label maps: the numbers that stand for text labels, for each input that has them. They travel with the weights.
#pragma once

#include "common/base/error.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct LabelMaps LabelMaps;
struct json_t;

LabelMaps *label_maps_new(void);
void label_maps_free(LabelMaps *maps);

// Adds the maps of a stored {"input": ["cat", "dog"], ...}, each replacing any earlier one for its input.
// `origin` names the file in errors.
bool label_maps_load(LabelMaps *maps, const char *json, const char *origin, Error *error);

// How far the labels that come with weights bind the data.
typedef enum {
    LABELS_BINDING,   // any other label is an error
    LABELS_OPEN,      // training data may add others after them, and --labels may replace them
    LABELS_SUGGESTED, // they give the order if the data has text labels, all of which are among them
} LabelForce;

#define ANY_OUTPUT "" // in place of an input: the classes that --decode falls back on

// `names` is a JSON array. A suggestion may have none, if weights were trained with an order that is not known.
bool label_maps_inherit(LabelMaps *maps, const char *input, const struct json_t *names, LabelForce force,
                        const char *origin, Error *error);

// The maps' object of the columns that inputs were trained on, {"x": ["age", "income"]}: see column_order.h.
struct json_t *label_maps_columns(const LabelMaps *maps);

// Likewise, that of what each input's reader has learned: see encoders/encoder.h. Its members never change.
struct json_t *label_maps_learned(const LabelMaps *maps);

// Makes `target`, which is new, mean all that `source` does.
bool label_maps_copy(LabelMaps *target, const LabelMaps *source, Error *error);

int64_t label_maps_count(const LabelMaps *maps);

// The form to store, which the caller frees; NULL if there are no maps.
char *label_maps_to_json(const LabelMaps *maps);
