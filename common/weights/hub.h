// The JSON files that Hugging Face's libraries keep beside weights. Each function gives a new reference, or NULL.
#pragma once

#include <jansson.h>

#include "common/base/error.h"

// Every number is a real, since some files have integers of any size. The second keeps integers, to be written again.
json_t *hub_read_json(const char *path, Error *error);
json_t *hub_read_json_with_integers(const char *path, Error *error);

// The files that model.safetensors.index.json names, each once. NULL if it is no such index.
json_t *hub_shard_names(const json_t *index);

// The names in config.json's id2label, in order. NULL unless it numbers them from 0 without gaps.
json_t *hub_class_names(const json_t *config);
