// The part of a folder's program that depends on the task: its head, its labels and its end tokens.
#pragma once

#include "common/base/error.h"
#include "import/hub/architectures.h"
#include "import/hub/template.h"

#include <jansson.h>

typedef struct {
    Arena *arena;
    const char *path;
    json_t *config;
    const Architecture *architecture;
    HubTask task;
    bool is_own_task;      // the folder has that task's head
    const char *tokenizer; // its file, as a string of the program; or NULL if the data has the ids
    int tokens;            // the most in a row
    Holes holes;
    FILE *messages; // or NULL
} Folder;

static inline const char *folder_file(const Folder *folder, const char *name) {
    return arena_format(folder->arena, "%s/%s", folder->path, name);
}

// Fills the holes other than `title` and `config`, and appends the program.
bool task_write(Folder *folder, Text *program, Error *error);
