// Links generated objects with the runtime, which dlc carries inside itself. The system's `cc` does the work.
#pragma once

#include "support/text.h"
#include "support/vec.h"

#include <stdbool.h>

typedef struct {
    Arena *arena;
    const char *triple;
    VEC(Text) objects;
    const char *sysroot; // a folder with the glibc to link with, or NULL for this system's
    bool is_static;      // an executable then contains glibc
} LinkJob;

// Whether this dlc has a runtime for the triple. Reports an error if not.
bool link_check_target(const char *triple);

// The architectures that it has one for: "x86-64, aarch64".
const char *link_architectures(Arena *arena);

// These two give the bytes of what they link, or false after reporting an error.
bool link_executable(const LinkJob *job, Text *executable);

// The libraries export only the functions of runtime/library/library.h and runtime/api/api.c, with `prefix` in place of
// "dlc_library". That for the shapes of outputs is left out unless `has_sizes`.
bool link_libraries(const LinkJob *job, const char *prefix, const char *soname, bool has_sizes, Text *archive,
                    Text *shared);
