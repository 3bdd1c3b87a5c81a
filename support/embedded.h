// Files that the build puts inside a program, with dlc_embed from cmake/Embed.cmake.
#pragma once

// An array of these ends with an entry whose name is NULL.
typedef struct {
    const char *name;        // without its folder
    const char *start, *end; // a NUL follows the last byte
} EmbeddedFile;

// NULL if none of the files has that name.
const EmbeddedFile *embedded_file(const EmbeddedFile *files, const char *name);
