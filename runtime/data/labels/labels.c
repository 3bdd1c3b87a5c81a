#include "common/bytes/bounds.h"
#include "common/bytes/json_span.h"
#include "runtime/data/labels/label_tables.h"
#include "runtime/data/values/number.h"

#include <stdlib.h>
#include <utf8proc.h>

LabelMaps *label_maps_new(void) {
    LabelMaps *maps = calloc(1, sizeof *maps);
    if (maps)
        *maps = (LabelMaps){.columns = json_object(), .learned = json_object()};
    return maps;
}

json_t *label_maps_columns(const LabelMaps *maps) {
    return maps->columns;
}

json_t *label_maps_learned(const LabelMaps *maps) {
    return maps->learned;
}

void label_maps_free(LabelMaps *maps) {
    if (!maps)
        return;
    label_maps_free(maps->suggestions);
    json_decref(maps->columns);
    json_decref(maps->learned);
    for (LabelMap *map = maps->first, *next; map; map = next) {
        next = map->next;
        json_decref(map->names);
        text_index_free(&map->numbers);
        text_index_free(&map->folded);
        free(map->input);
        free(map->origin);
        free(map);
    }
    free(maps);
}

LabelMap *label_maps_find(const LabelMaps *maps, const char *input) {
    LabelMap *map = maps->first;
    while (map && strcmp(map->input, input) != 0)
        map = map->next;
    return map;
}

LabelMap *label_maps_start(LabelMaps *maps, const char *input, Error *error) {
    LabelMap *map = label_maps_find(maps, input);
    if (map) {
        json_array_clear(map->names);
        text_index_free(&map->numbers);
        text_index_free(&map->folded);
        map->ignores_case = false;
        map->inherited = 0;
        return map;
    }
    char *name = allocate_text(error, "%s", input);
    if (!name || !(map = allocate(1, sizeof *map, error))) {
        free(name);
        return NULL;
    }
    *map = (LabelMap){.next = maps->first, .input = name, .names = json_array()};
    return maps->first = map;
}

int64_t label_map_count(const LabelMap *map) {
    return (int64_t)json_array_size(map->names);
}

Span label_map_name(const LabelMap *map, int64_t number) {
    return span_of_json(json_array_get(map->names, number));
}

bool label_map_pads(const LabelMap *map) {
    return label_map_count(map) > 0 && label_map_name(map, 0).length == 0;
}

// The result's text is for free(). It is NULL if the label is not UTF-8.
static Span normalize_label(Span label, utf8proc_option_t options) {
    uint8_t *text = NULL;
    int64_t length =
        utf8proc_map((const uint8_t *)label.text, label.length, &text, UTF8PROC_STABLE | UTF8PROC_COMPOSE | options);
    return (Span){(char *)text, length};
}

Span fold_label(Span label) {
    Span folded = normalize_label(label, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD);
    folded.length -= folded.length > 1 && folded.text[folded.length - 1] == '.';
    return folded;
}

static int64_t look_up(const TextIndex *table, Span key) {
    return key.text ? text_index_get(table, key) : -1;
}

int64_t label_map_number(const LabelMap *map, Span label) {
    int64_t number = look_up(&map->numbers, label);
    if (number >= 0 || label.length > DATA_MAX_TEXT_BYTES)
        return number;
    Span composed = normalize_label(label, 0);
    number = look_up(&map->numbers, composed);
    free((char *)composed.text);
    if (number >= 0 || !map->ignores_case)
        return number;
    Span folded = fold_label(label);
    number = look_up(&map->folded, folded);
    free((char *)folded.text);
    return number;
}

bool label_map_add(LabelMap *map, Span label, Error *error) {
    if (label.length > DATA_MAX_TEXT_BYTES)
        return FAIL(error, "%s is longer than a label may be (%d bytes)", describe_span(label).text,
                    DATA_MAX_TEXT_BYTES);
    if (label_map_count(map) == DATA_MAX_LABELS)
        return FAIL(error, "there are more than %d different labels", DATA_MAX_LABELS);
    if (label.length > 0 && memchr(label.text, '\0', label.length))
        return FAIL(error, "%s has a NUL byte in it", describe_span(label).text);
    if (label_map_number(map, label) >= 0)
        return FAIL(error, "the label %s is listed twice", describe_span(label).text);
    Span composed = normalize_label(label, 0);
    if (!composed.text)
        return FAIL(error, "%s is not UTF-8; name the file's encoding, as in --encoding windows-1252",
                    describe_span(label).text);
    bool ok = text_index_put(&map->numbers, composed, label_map_count(map), error) &&
              (json_array_append_new(map->names, json_stringn(composed.text, composed.length)) == 0 ||
               FAIL_OUT_OF_MEMORY(error));
    free((char *)composed.text);
    return ok;
}

bool label_maps_declare(LabelMaps *maps, const char *input, Span list, bool pads, Error *error) {
    LabelMap *map = label_maps_find(maps, input);
    if ((!map || label_map_is_open(map)) && !(map = label_maps_start(maps, input, error)))
        return false;
    if (pads && label_map_count(map) == 0 && !label_map_add(map, span_of(""), error))
        return false;
    int64_t number = label_map_pads(map);
    for (Span label; span_next_item(&list, ',', &label); number++) {
        label = span_trim(label);
        if (label.length == 0)
            return FAIL_USAGE(error, "--labels %s: a label is empty", input);
        if (number < label_map_count(map) && label_map_number(map, label) != number)
            return FAIL(error, "--labels %s: %s would be %jd, but the weights were trained with %s", input,
                        describe_span(label).text, number, describe_labels(map).text);
        if (number == label_map_count(map) && !label_map_add(map, label, error))
            return FAIL_WITHIN(error, "--labels %s: ", input);
    }
    return true;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(json_string_value(*(json_t *const *)a), json_string_value(*(json_t *const *)b));
}

int64_t *label_map_sort(LabelMap *map, Error *error) {
    int64_t count = label_map_count(map);
    json_t **sorted = allocate(count, sizeof *sorted, error);
    int64_t *renumbered = sorted ? allocate(count, sizeof *renumbered, error) : NULL;
    if (renumbered) {
        for (int64_t i = 0; i < count; i++)
            sorted[i] = json_incref(json_array_get(map->names, i));
        qsort(sorted, count, sizeof *sorted, compare_names);
        for (int64_t i = 0; i < count; i++) {
            int64_t *number = text_index_find(&map->numbers, span_of_json(sorted[i]));
            renumbered[*number] = i;
            *number = i;
            json_array_set_new(map->names, i, sorted[i]);
        }
    }
    free(sorted);
    return renumbered;
}

// Single letters are left alone: "a" and "A" are two classes of handwriting.
bool label_map_learn(LabelMap *map, Span label, Error *error) {
    if (!label_map_add(map, label, error))
        return false;
    Span folded = fold_label(label);
    int64_t twin = look_up(&map->folded, folded);
    bool ok = twin < 0 || FAIL(error,
                               "%s looks like another spelling of the label %s; correct the data, or list the "
                               "classes with --labels %s=A,B,...",
                               describe_span(label).text, describe_span(label_map_name(map, twin)).text, map->input);
    ok = ok && (folded.length <= 1 || text_index_put(&map->folded, folded, label_map_count(map) - 1, error));
    free((char *)folded.text);
    return ok;
}

bool label_map_has_numbers(const LabelMap *map) {
    for (int64_t i = 0; i < label_map_count(map); i++)
        if (is_number(label_map_name(map, i)))
            return true;
    return false;
}

Description describe_labels(const LabelMap *map) {
    Description shown = {""};
    int64_t number = label_map_pads(map), used = 0;
    for (; number < label_map_count(map) && used < (int64_t)sizeof shown.text / 2; number++)
        used += snprintf(shown.text + used, sizeof shown.text - used, "%s%.70s = %jd", used ? ", " : "",
                         describe_span(label_map_name(map, number)).text, number);
    if (number < label_map_count(map))
        snprintf(shown.text + used, sizeof shown.text - used, ", ...");
    return shown;
}

char *label_maps_to_json(const LabelMaps *maps) {
    json_t *all = json_object();
    for (const LabelMap *map = maps->first; map; map = map->next)
        json_object_set(all, map->input, map->names);
    char *json = maps->first ? json_dumps(all, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    json_decref(all);
    return json;
}
