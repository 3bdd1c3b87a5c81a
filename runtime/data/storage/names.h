// Lists of file names or paths, which own their texts.
#pragma once

#include "common/base/error.h"

#include <stdint.h>

// Starts as all zeros.
typedef struct {
    char **items;
    int64_t count, capacity;
} Names;

// Adds a copy at the end.
bool names_add(Names *names, const char *name, Error *error);

// Takes over a new string instead. If making that failed, and it is NULL, so does this.
bool names_adopt(Names *names, char *name, Error *error);

void names_remove(Names *names, bool (*is_unwanted)(const char *name, const void *context), const void *context);
void names_free(Names *names); // leaves them empty

// By their bytes. Searching needs that order.
void names_sort(Names *names);
bool names_have(const Names *names, const char *name);
