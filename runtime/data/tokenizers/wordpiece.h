// BERT's tokeniser, as Hugging Face's `tokenizers` has it.
#pragma once

#include "common/abi/reader.h"
#include "common/base/error.h"
#include "common/bytes/span.h"

typedef struct Wordpiece Wordpiece;

// For rows of `width` tokens. The reader must outlive it. NULL on failure.
Wordpiece *wordpiece_new(const DlcReader *reader, int64_t width, Error *error);
void wordpiece_free(Wordpiece *wordpiece);

// Splits the row's first (0) or second (1) text. Fails if it is not UTF-8.
bool wordpiece_split(Wordpiece *wordpiece, int which, Span text, Error *error);

// Makes the reader's part of a row from the one or two texts just split, and gives its length.
int64_t wordpiece_join(const Wordpiece *wordpiece, int64_t texts, double *row, bool *is_cut);

// Fills up a row of that length to the width.
void wordpiece_pad(const Wordpiece *wordpiece, double *row, int64_t length);
