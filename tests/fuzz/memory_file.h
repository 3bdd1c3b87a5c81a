// An input as a file, for the readers that take a path.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    int descriptor; // which the caller closes
    char path[32];
} MemoryFile;

static inline MemoryFile memory_file(const void *bytes, size_t size) {
    MemoryFile file = {.descriptor = memfd_create("input", MFD_CLOEXEC)};
    if (file.descriptor < 0 || write(file.descriptor, bytes, size) != (ssize_t)size)
        abort();
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.descriptor);
    return file;
}
