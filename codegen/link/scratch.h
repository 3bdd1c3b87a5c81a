// A temporary folder, and the system's tools run inside it.
#pragma once

#include "support/text.h"
#include "support/vec.h"

#include <signal.h>
#include <stdbool.h>

// While one is open, the signals that end a process are held back, so that the folder is always removed.
typedef struct {
    Arena *arena;
    char *path;
    sigset_t outer_mask;
} Scratch;

typedef VEC(const char *) Words;

// Each of these reports why it fails. Names are those of files in the folder.
bool scratch_open(Scratch *scratch, Arena *arena);
bool scratch_write(const Scratch *scratch, const char *name, const void *bytes, size_t size);
bool scratch_read(const Scratch *scratch, const char *name, Text *out);

// Runs a program from PATH, with no shell. `package` is the Debian package to suggest if the program is missing.
bool scratch_run(const Scratch *scratch, Words words, const char *package);

void scratch_close(Scratch *scratch);
