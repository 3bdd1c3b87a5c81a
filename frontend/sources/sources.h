// What both runs of a program read: its files, the library, and the values given with -D.
#pragma once

#include "frontend/sources/library.h"

typedef struct {
    SourceFile file;
    const Syntax *tree;
    bool is_carried; // one of models/, which dlc carries
} Source;

typedef struct {
    const char *path, *text;
} TextFile;

typedef struct {
    const char *name, *text;
    const Syntax *expression; // NULL if the text is not one
    bool used;
} Define;

typedef struct {
    Names names;
    bool reads_files;
    VEC(Source *) files; // the user's, the main one first
    Map by_real_path, carried;
    Map texts_by_real_path;       // what readers embed
    VEC(const char *) text_paths; // of those
    Map vocabularies, tokenizers; // by their files' paths; a wordpiece reader's tokenizer by its settings
    const Library *library;
    Map parsed_definitions; // see library_definition
    VEC(Define) defines;
} Sources;

// Parses the defines, each "NAME=VALUE", and the library if that is NULL. False after reporting an error.
bool sources_begin(Sources *sources, Arena *arena, const Library *library, const char *const *defines,
                   int define_count);

// A function's or a layer's definition, with its parameters and its body.
const Syntax *sources_definition(Sources *sources, const Syntax *definition);

// The file, which is read and parsed the first time. A relative path starts from the file of `importer`, if there is
// one, and "dlc/NAME" is models/NAME.dl. NULL after reporting an error.
const Source *sources_load(Sources *sources, const char *path, Location importer);

// A file that a reader names at `at`. A relative path starts from that place's file or from the current
// folder, whichever has it. NULL after reporting an error.
const TextFile *sources_load_text(Sources *sources, const char *path, Location at);

// The file of that name in the folder that holds `path`. Its text is NULL if there is no such file, or if it cannot be
// read. In that case this gives why, and otherwise NULL.
const char *sources_read_beside(Sources *sources, const char *path, const char *name, TextFile *file);

// Adds a file whose text is given. NULL after reporting an error.
Source *sources_add(Sources *sources, const char *path, const char *text, size_t size);
