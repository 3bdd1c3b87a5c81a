// What the describers of readers share.
#pragma once

#include "frontend/evaluator/reader.h"
#include "frontend/evaluator/weights.h"

// Adds the columns of a name or a list of names, unless the value is none.
void reader_add_columns(Evaluator *ev, DlcReader *reader, Value names);

// Each of common/abi/readers.def is described by one of these, which need not set the kind.
typedef DlcReader Describe(Evaluator *ev, const Instance *instance, const Declaration *input);

// encodings.c
Describe describe_numbers, describe_category, describe_hashed, describe_date_parts, describe_window;

// tokenizer_reader.c
Describe describe_tokenizer;
