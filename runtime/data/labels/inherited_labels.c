// Label maps that come with weights, and how far they bind the data that follows.
#include "runtime/data/labels/label_tables.h"

#include <stdlib.h>

static bool fill_map(LabelMap *map, const json_t *names, Error *error) {
    for (size_t i = 0; i < json_array_size(names); i++) {
        const json_t *name = json_array_get(names, i);
        if (!json_is_string(name))
            return FAIL(error, "a label is not a string");
        if (!label_map_add(map, (Span){json_string_value(name), (int64_t)json_string_length(name)}, error))
            return false;
    }
    return true;
}

static bool load_map(LabelMaps *maps, const char *input, const json_t *names, Error *error) {
    if (!json_is_array(names))
        return FAIL(error, "a list of labels is expected");
    LabelMap *map = label_maps_start(maps, input, error);
    return map && fill_map(map, names, error);
}

bool label_maps_load(LabelMaps *maps, const char *json, const char *origin, Error *error) {
    json_t *all = json_loads(json, JSON_REJECT_DUPLICATES, NULL);
    bool ok = json_is_object(all) || FAIL(error, "a JSON object is expected");
    for (void *at = json_object_iter(all); ok && at; at = json_object_iter_next(all, at))
        ok = load_map(maps, json_object_iter_key(at), json_object_iter_value(at), error);
    json_decref(all);
    return ok || FAIL_WITHIN(error, "%s: its label maps are damaged: ", origin);
}

// Published classifiers have "POSITIVE" where data sets have "positive".
static void ignore_case(LabelMap *map) {
    Error ignored;
    map->ignores_case = true;
    text_index_free(&map->folded);
    for (int64_t i = 0; i < label_map_count(map); i++) {
        Span folded = fold_label(label_map_name(map, i));
        if (folded.text &&
            (text_index_find(&map->folded, folded) || !text_index_put(&map->folded, folded, i, &ignored)))
            map->ignores_case = false;
        free((char *)folded.text);
    }
}

// Names that make no map, as when one is listed twice, leave the order unknown.
static bool suggest(LabelMaps *maps, const char *input, const json_t *names, const char *origin, Error *error) {
    if (!maps->suggestions && !(maps->suggestions = label_maps_new()))
        return FAIL_OUT_OF_MEMORY(error);
    if (!names && label_maps_find(maps->suggestions, input))
        return true;
    LabelMap *map = label_maps_start(maps->suggestions, input, error);
    if (!map || (!fill_map(map, names, error) && !label_maps_start(maps->suggestions, input, error)))
        return false;
    ignore_case(map);
    free(map->origin);
    return (map->origin = allocate_text(error, "%s", origin)) != NULL;
}

bool label_maps_inherit(LabelMaps *maps, const char *input, const json_t *names, LabelForce force, const char *origin,
                        Error *error) {
    if (force == LABELS_SUGGESTED)
        return suggest(maps, input, names, origin, error);
    if (!load_map(maps, input, names, error))
        return FAIL_WITHIN(error, "%s: its label maps are damaged: ", origin);
    LabelMap *map = label_maps_find(maps, input);
    map->inherited = force == LABELS_OPEN ? label_map_count(map) : 0;
    return true;
}

bool label_maps_copy(LabelMaps *target, const LabelMaps *source, Error *error) {
    json_object_update(target->columns, source->columns);
    json_object_update(target->learned, source->learned);
    for (const LabelMap *map = source->first; map; map = map->next)
        if (!load_map(target, map->input, map->names, error))
            return false;
    for (const LabelMap *map = source->suggestions ? source->suggestions->first : NULL; map; map = map->next)
        if (!suggest(target, map->input, map->names, map->origin, error))
            return false;
    return true;
}

int64_t label_maps_count(const LabelMaps *maps) {
    int64_t count = 0;
    for (const LabelMap *map = maps->first; map; map = map->next)
        count++;
    return count;
}

bool label_map_is_open(const LabelMap *map) {
    return map->inherited > 0;
}

void label_map_close(LabelMap *map, FILE *notes) {
    if (label_map_is_open(map) && label_map_count(map) > map->inherited)
        note(notes, "note: %s keeps the weights' %jd labels, and %jd new ones follow them, from %s = %jd", map->input,
             map->inherited, label_map_count(map) - map->inherited,
             describe_span(label_map_name(map, map->inherited)).text, map->inherited);
    map->inherited = 0;
}

static const LabelMap *find_suggestion(const LabelMaps *maps, const char *input) {
    return maps->suggestions ? label_maps_find(maps->suggestions, input) : NULL;
}

const LabelMap *label_maps_for_output(const LabelMaps *maps, const char *input) {
    const LabelMap *map = label_maps_find(maps, input);
    map = map ? map : find_suggestion(maps, ANY_OUTPUT);
    return map && label_map_count(map) ? map : NULL;
}

// Takes over the names.
static LabelMap *follow_suggestion(LabelMaps *maps, const LabelMap *suggestion, json_t *names, FILE *notes,
                                   Error *error) {
    LabelMap *map = load_map(maps, suggestion->input, names, error) ? label_maps_find(maps, suggestion->input) : NULL;
    json_decref(names);
    if (map) {
        ignore_case(map);
        note(notes, "note: the labels of %s take the order that goes with %s", map->input, suggestion->origin);
    }
    return map;
}

bool label_maps_adopt(LabelMaps *maps, const char *input, Span label, LabelMap **map, FILE *notes, Error *error) {
    const LabelMap *suggestion = find_suggestion(maps, input);
    return !suggestion || label_map_number(suggestion, label) < 0 ||
           (*map = follow_suggestion(maps, suggestion, json_copy(suggestion->names), notes, error));
}

// Gives the suggestion's names, spelled as the data spells them, and each learned label's place among them.
// NULL unless every learned label has a place of its own.
static json_t *place_labels(const LabelMap *learned, const LabelMap *suggestion, int64_t *places) {
    json_t *names = json_copy(suggestion->names);
    for (int64_t i = 0; names && i < label_map_count(learned); i++) {
        places[i] = label_map_number(suggestion, label_map_name(learned, i));
        if (places[i] < 0 || json_array_get(names, places[i]) != json_array_get(suggestion->names, places[i])) {
            json_decref(names);
            return NULL;
        }
        json_array_set(names, places[i], json_array_get(learned->names, i));
    }
    return names;
}

static void warn_of_guess(const LabelMap *suggestion, FILE *notes) {
    const char *input = suggestion->input;
    if (label_map_count(suggestion))
        note(notes,
             "warning: the labels of %s are numbered alphabetically, since they are not those of %s: %s; if they "
             "mean the same, list them in that order with --labels %s=A,B,...",
             input, suggestion->origin, describe_labels(suggestion).text, input);
    else
        note(notes,
             "warning: the labels of %s are numbered alphabetically, since %s does not say what its weights were "
             "trained with; if the order was another, give it with --labels %s=A,B,...",
             input, suggestion->origin, input);
}

int64_t *label_maps_put_in_order(LabelMaps *maps, LabelMap *learned, FILE *notes, Error *error) {
    const LabelMap *suggestion = find_suggestion(maps, learned->input);
    if (!suggestion)
        return label_map_sort(learned, error);
    int64_t *places = allocate(label_map_count(learned), sizeof *places, error);
    if (!places)
        return NULL;
    json_t *names = place_labels(learned, suggestion, places);
    if (names && follow_suggestion(maps, suggestion, names, notes, error))
        return places;
    free(places);
    if (names)
        return NULL;
    warn_of_guess(suggestion, notes);
    return label_map_sort(learned, error);
}
