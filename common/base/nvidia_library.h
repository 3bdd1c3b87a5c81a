// Opens one of NVIDIA's libraries wherever the toolkit, pip or conda has put it.
#pragma once

#include "common/base/error.h"

// `names` are file names such as "libcublas.so.13", best first, and end with NULL. The loader's own path is tried
// first, and a file there that does not load ends the search. `extra_folder` comes last, and may be NULL. Gives
// dlopen's handle, or NULL with the loader's message.
void *open_nvidia_library(const char *const *names, const char *extra_folder, Error *error);

// Opens a file in the folder of a library that is open, so that both are of one release.
void *open_library_beside(void *library, const char *name, Error *error);
