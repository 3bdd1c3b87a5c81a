// What every importer is asked for.
#pragma once

#include "common/base/error.h"
#include "support/text.h"
#include "support/vec.h"

typedef struct {
    const char *path;   // of the model
    const char *output; // where the program will be
    FILE *messages;     // for notes, or NULL
    // For a .pt2 file: the same model, exported in training mode. May be NULL.
    const char *training_graph;
    // For a folder:
    const char *task; // NULL unless the user chose one
    bool no_tokenizer;
    VEC(const char *) ignored_settings;
} ImportRequest;

// Appends the program's text, for the caller to write. Its arena serves for everything else too.
typedef bool Importer(const ImportRequest *request, Text *program, Error *error);

// Gives a file that is in the way the first free name of the form PATH.~1~, and says so.
bool import_move_aside(Arena *arena, const char *path, Error *error);
