// Jansson's strings as spans.
#pragma once

#include "common/bytes/span.h"

#include <jansson.h>

// Its text is NULL if the value is not a string.
static inline Span span_of_json(const json_t *string) {
    return (Span){json_string_value(string), (int64_t)json_string_length(string)};
}
