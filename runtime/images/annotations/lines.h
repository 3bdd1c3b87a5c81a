// The lines of a small text file.
#pragma once

#include "common/bytes/span.h"
#include "common/bytes/store.h"
#include "runtime/data/options/options.h"

typedef bool LineTaker(void *context, Span line, int64_t number, Error *error);

// Gives `take` each line that is not blank, trimmed and in UTF-8. Its errors gain the line's number.
bool read_lines(Extent file, const DataOptions *options, LineTaker *take, void *context, Error *error);
