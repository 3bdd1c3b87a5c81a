// CSV and its relatives.
#pragma once

#include "runtime/data/loading/loading.h"

// The source's bytes are UTF-8.
bool table_load(Source *source, Error *error);
