// Small text files, and their lines.
#pragma once

#include "common/bytes/span.h"
#include "common/bytes/store.h"
#include "runtime/data/options/options.h"

// Reads it whole, as UTF-8. The caller frees the text, whatever the result.
bool read_text(Extent file, int64_t most_bytes, const DataOptions *options, Span *text, Error *error);

typedef bool LineTaker(void *context, Span line, int64_t number, Error *error);

// Gives `take` each line that is not blank, trimmed and in UTF-8. Its errors gain the line's number.
bool read_lines(Extent file, const DataOptions *options, LineTaker *take, void *context, Error *error);
