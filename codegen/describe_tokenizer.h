// Puts a tokenizer's tables into the generated object, with references to just the runtime's code that they need.
#pragma once

#include "codegen/llvm/tables.h"
#include "common/abi/tokenizer.h"

// Gives a handle. `generates` is for one whose tokens a `generate` block continues.
const DlcTokenizer *describe_tokenizer_tables(Tables *tables, const DlcTokenizer *given, bool generates);
