// The `tokenizer` reader, as a program names it.
#pragma once

#include "common/abi/tokenizer.h"
#include "frontend/sources/sources.h"

// Reads it and the files beside it, the first time. NULL after reporting an error.
const DlcTokenizer *tokenizer_load(Sources *sources, const char *path, Location at);
