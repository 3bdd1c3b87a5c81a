// The safetensors file that goes with an imported program.
#pragma once

#include "import/graph/program.h"

// Each weight and buffer that the program declares, in the program's own type. A file at that path which no import
// wrote is kept under another name.
bool weights_file_write(const Program *program, const char *path, Error *error);
