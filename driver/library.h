// --emit library. For `-o DIR/NAME` it writes DIR/libNAME.a, DIR/libNAME.so and DIR/NAME.h.
#pragma once

#include "codegen/link/link.h"
#include "driver/options.h"

// Like output_check, for each of the three files.
bool library_check(const char *path, const Model *model, const Options *options);

// False after reporting an error.
bool library_write(const LinkJob *job, const Model *model, const char *path);
