// The members of a .pt2 file, and the fields of its JSON. Whatever is missing or of another type fails the reading.
#pragma once

#include "common/bytes/span.h"
#include "import/graph/foreign.h"

#include <jansson.h>

typedef struct {
    ForeignGraph *graph;
    Map members; // by their names within the archive's one folder
} Archive;

void archive_open(Archive *archive, ForeignGraph *graph);
bool archive_has(const Archive *archive, const char *name);
Span archive_bytes(const Archive *archive, const char *name);

// These two live in the graph's arena, and are never released. The second gives NULL for text that is no JSON.
json_t *archive_json(const Archive *archive, const char *name);
json_t *archive_parse(const Archive *archive, Span text, json_error_t *why);

json_t *field_of(const Archive *archive, const json_t *object, const char *key, json_type type);
const char *text_of(const Archive *archive, const json_t *object, const char *key);
int64_t integer_of(const Archive *archive, const json_t *object, const char *key);

// The schema's unions are objects with one key. Gives that key and its value.
const char *choice_of(const Archive *archive, const json_t *object, json_t **content);
