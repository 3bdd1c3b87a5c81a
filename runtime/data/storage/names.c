#include "runtime/data/storage/names.h"

#include "common/bytes/bytes.h"

#include <stdlib.h>
#include <string.h>

static int compare_names(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

bool names_adopt(Names *names, char *name, Error *error) {
    if (!name || !RESERVE(names->items, names->capacity, names->count + 1, error)) {
        free(name);
        return false;
    }
    names->items[names->count++] = name;
    return true;
}

bool names_add(Names *names, const char *name, Error *error) {
    return names_adopt(names, allocate_text(error, "%s", name), error);
}

void names_sort(Names *names) {
    if (names->count > 0)
        qsort((void *)names->items, names->count, sizeof(char *), compare_names);
}

void names_remove(Names *names, bool (*is_unwanted)(const char *name, const void *context), const void *context) {
    int64_t kept = 0;
    for (int64_t i = 0; i < names->count; i++) {
        if (is_unwanted(names->items[i], context))
            free(names->items[i]);
        else
            names->items[kept++] = names->items[i];
    }
    names->count = kept;
}

void names_free(Names *names) {
    for (int64_t i = 0; i < names->count; i++)
        free(names->items[i]);
    free((void *)names->items);
    *names = (Names){0};
}

bool names_have(const Names *names, const char *name) {
    return names->count > 0 &&
           bsearch((const void *)&name, (const void *)names->items, names->count, sizeof(char *), compare_names);
}
