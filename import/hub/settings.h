// Turns config.json into the call that makes an architecture's `config`.
#pragma once

#include "import/hub/architectures.h"
#include "import/shared/request.h"

#include <jansson.h>

// NULL on failure, whose message lists every setting that is malformed, unknown or not supported.
const char *settings_call(Arena *arena, const ImportRequest *request, const Architecture *architecture, json_t *config,
                          Error *error);

// Whether the value is a whole number from `least` to 2^31 - 1.
bool is_whole_number(const json_t *value, int least);

// A setting that is such a number, or else `otherwise`.
int setting_number(const json_t *config, const char *key, int otherwise);

// For a message: as JSON in ASCII, and cut if long.
const char *describe_json(Arena *arena, const json_t *value);
