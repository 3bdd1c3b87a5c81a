// One input's label map.
#pragma once

#include "common/bytes/span.h"
#include "runtime/data/labels/labels.h"

typedef struct LabelMap LabelMap;

// Gives NULL if the input has none.
LabelMap *label_maps_find(const LabelMaps *maps, const char *input);

// An empty map for the input, in place of any that it had. NULL on failure.
LabelMap *label_maps_start(LabelMaps *maps, const char *input, Error *error);

// Gives the input the labels of a list such as "cat,dog". Fails if it has a map that numbers them otherwise.
// With `pads`, they count from 1, and 0 stands for an unused slot. Its name is the empty text.
bool label_maps_declare(LabelMaps *maps, const char *input, Span list, bool pads, Error *error);

int64_t label_map_count(const LabelMap *map);
bool label_map_pads(const LabelMap *map);
Span label_map_name(const LabelMap *map, int64_t number);

// Labels are compared in Unicode's composed form (NFC). Gives -1 for one that the map lacks.
int64_t label_map_number(const LabelMap *map, Span label);

// Gives a new label the next number.
bool label_map_add(LabelMap *map, Span label, Error *error);

// The same, but fails for one that differs from an earlier one only in case, width or a final full stop, which is
// usually a slip.
bool label_map_learn(LabelMap *map, Span label, Error *error);

// Renumbers the labels in the order of their code points. Gives each old number's new one, for free(), or NULL.
int64_t *label_map_sort(LabelMap *map, Error *error);

// Whether any label is itself a number.
bool label_map_has_numbers(const LabelMap *map);

// The first few, as in "cat" = 0, "dog" = 1.
Description describe_labels(const LabelMap *map);

// ---- inherited_labels.c ----

// Whether training may still add labels to one that came with the weights. Closing it says how many it did.
bool label_map_is_open(const LabelMap *map);
void label_map_close(LabelMap *map, FILE *notes);

// Sets `map` to the one that the weights suggest for an input, if there is one and it has this label.
bool label_maps_adopt(LabelMaps *maps, const char *input, Span label, LabelMap **map, FILE *notes, Error *error);

// As label_map_sort, but follows the weights' suggestion where it can, and otherwise warns that it does not.
int64_t *label_maps_put_in_order(LabelMaps *maps, LabelMap *learned, FILE *notes, Error *error);

// The input's map, or else the names of the classes that came with the weights, or NULL.
const LabelMap *label_maps_for_output(const LabelMaps *maps, const char *input);
