// Imports a file that holds a graph of operations and its weights.
#pragma once

#include "frontend/sources/library.h"
#include "import/graph/program.h"
#include "import/shared/request.h"

// Writes the weights beside the program too, and tells the user what the translation had to assume.
bool import_graph(const ImportRequest *request, ForeignReader *read, Text *text, Error *error);

// The part of that which touches no file. `training` may be NULL. Gives NULL on failure.
Program *graph_to_source(const Library *library, const ForeignGraph *graph, const ForeignGraph *training,
                         const char *weights, Text *text, Error *error);
