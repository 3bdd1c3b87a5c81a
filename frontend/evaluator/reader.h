// Readers: what follows the `=` in an `input` statement. The library's are in std/readers.dl, and frontend/readers/
// describes each to the runtime.
#pragma once

#include "common/abi/reader.h"
#include "frontend/evaluator/evaluator.h"

// How the runtime is to fill the input. `reader` is an instance of a reader, or none for the column with its name.
DlcReader reader_describe(Evaluator *ev, Value reader, const Declaration *input);

// Readers' strings are interned or shared, so they compare as pointers.
bool reader_equal(const DlcReader *a, const DlcReader *b);
