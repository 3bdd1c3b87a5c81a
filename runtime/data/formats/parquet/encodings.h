// The delta and byte-stream-split encodings. A page that has one is turned whole into the plain encoding.
#pragma once

#include "runtime/data/formats/parquet/buffer.h"
#include "runtime/data/formats/parquet/schema.h"
#include "runtime/data/options/options.h"

typedef struct {
    int64_t encoding;
    const LeafType *type;
    Span bytes;          // in a Buffer
    int64_t most_values; // the page's entries
    const DataOptions *options;
} EncodedPage;

bool encoding_to_plain(const EncodedPage *page, Buffer *plain, Error *error);
