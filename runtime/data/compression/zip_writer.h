// Writes zip archives of any size, through minizip.
#pragma once

#include "common/bytes/span.h"
#include "common/bytes/store.h"

// A member to write, which is its head and then all of the store.
typedef struct {
    const char *name;
    Span head;
    const Store *rest;
} ZipContent;

// The stream must be able to seek. Nothing is compressed.
bool zip_write(FILE *stream, const ZipContent *members, int64_t count, Error *error);
