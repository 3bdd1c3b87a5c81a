// The insides of label maps, for labels.c and inherited_labels.c.
#pragma once

#include <jansson.h>

#include "common/bytes/text_index.h"
#include "runtime/data/labels/label_map.h"

struct LabelMap {
    LabelMap *next;
    char *input;
    json_t *names;     // an array of strings
    TextIndex numbers; // of those strings
    TextIndex folded;  // the same for learned and suggested labels, without their case
    bool ignores_case; // in looking a label up
    int64_t inherited; // if training may add labels: how many came with the weights. Otherwise 0.
    char *origin;      // of a suggestion: the weights' file
};

struct LabelMaps {
    LabelMap *first;
    LabelMaps *suggestions; // an empty one stands for an order that is not known
    json_t *columns, *learned;
};

// A label without its case, its width and a final full stop. The text is for free(), and NULL if it is not UTF-8.
Span fold_label(Span label);
