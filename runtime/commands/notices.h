// The notices of the libraries that dlc has linked into this file: for --licenses, and for a library's description.
#pragma once

#include <stdio.h>

// `kind` is what the file is: "executable" or "library".
void print_notices(FILE *out, const char *kind);
