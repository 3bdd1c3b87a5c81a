// `dlc import`: writes a program for a model that was made elsewhere. Importers write source, not graphs, so the result
// can be read and edited, and the front end checks it like any other.
#pragma once

#include "import/shared/request.h"

// Chooses an importer by what the path is.
Importer import_model;
