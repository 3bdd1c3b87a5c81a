// The files behind --weights. A source is one file, or Hugging Face's folder or index, which may lead to several
// shards.
#pragma once

#include "common/weights/request.h"
#include "common/weights/safetensors.h"

typedef struct {
    const WeightSource *source;
    char *path;
    Safetensors contents; // verified; or empty, if the source is a table's own file
    bool is_published;    // it belongs to a Hugging Face folder, or was embedded from one
    bool is_peft;         // see peft.h
} WeightFile;

typedef struct {
    WeightFile *items;
    int64_t count, capacity;
    bool only_headers; // as the request says
} WeightFiles;

// Call weight_files_close whatever the result.
bool weight_files_open(WeightFiles *files, const WeightsRequest *request, Error *error);
void weight_files_close(WeightFiles *files);

// The path of another file in the same folder, for free(); or NULL.
char *path_beside(const char *path, const char *name, Error *error);

// The names of a classifier's classes, in order, as a new JSON array: `id2label` of the config.json beside the file, or
// what dlc embedded of that. NULL if there are none; a config.json that cannot be read gets a warning.
struct json_t *weight_file_classes(const WeightFile *file, FILE *messages);
