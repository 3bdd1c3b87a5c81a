// Images that cannot be read. They are gathered while the sources are read, and then listed in one error, or taken out
// if `--unreadable-images skip` says so. Their rows leave every input and the ids together, once labels are numbered.
#pragma once

#include "runtime/data/loading/loading.h"

// `error` has the image's name and the cause, and keeps them unless this fails. A lack of memory
// is not the image's fault, so that fails.
bool unreadable_add(Dataset *dataset, int64_t row, Error *error);

// Fails if any have been added, unless they are to be skipped.
bool unreadable_check(const Dataset *dataset, Error *error);

// If they are to be skipped: decodes every image to find the rest, and takes out the rows of all. Call it last.
bool unreadable_skip(Dataset *dataset, Error *error);

// The number that a row had before any were taken out.
int64_t dataset_row_in_sources(const Dataset *dataset, int64_t row);
