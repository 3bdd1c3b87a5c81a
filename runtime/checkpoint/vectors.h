// Reads the rows of a table from text: word2vec's form (a line with the count and the width, then a word and its
// numbers on each line), GloVe's (the same without the first line), or numbers alone. Files may be gzipped.
#pragma once

#include <stdint.h>

#include "common/base/error.h"

typedef struct {
    const char *path;
    // With this file of a word for each row, vectors go to their words' rows. Without it, they go to the rows that
    // they name if every word is a number, and otherwise to the rows in order.
    const char *words_path;
    int64_t rows, width;
    bool (*store)(void *context, int64_t first_element, const float *values, int64_t count, Error *error);
    void *context;
} VectorRequest;

typedef struct {
    enum { VECTORS_BY_WORD, VECTORS_BY_NUMBER, VECTORS_IN_ORDER } matching;
    int64_t vectors, filled_rows; // the other vectors have no row, or repeat a word
} VectorReport;

bool vectors_read(const VectorRequest *request, VectorReport *report, Error *error);
