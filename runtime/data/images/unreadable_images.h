// Images that cannot be read. They are gathered while the sources are read, and then either listed in one error or,
// with
// --unreadable-images skip, taken out. Their rows leave every input and the ids together, after the labels are
// numbered.
#pragma once

#include "runtime/data/loading/loading.h"

// `error` has the image's name and the cause, and keeps them unless this fails.
bool unreadable_add(Dataset *dataset, int64_t row, Error *error);

// Fails if any have been added, unless they are to be skipped.
bool unreadable_check(const Dataset *dataset, Error *error);

// If they are to be skipped: decodes every image to find the rest, and takes out the rows of all. Call it last.
bool unreadable_skip(Dataset *dataset, Error *error);

// The number that a row had before any were taken out.
int64_t dataset_row_in_sources(const Dataset *dataset, int64_t row);
