// Reads the members of zip archives that are stored or deflated.
#pragma once

#include "common/bytes/zip.h"
#include "runtime/data/options/options.h"

// Gives a member's bytes, after checking their checksum. The caller releases their store, even if this fails.
bool zip_extract(const ZipArchive *archive, int64_t index, const DataOptions *options, Extent *bytes, Error *error);
