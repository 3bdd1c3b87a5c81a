// What the targets for data files share. An input is one byte that chooses a command line, and then the file.
#pragma once

#include "runtime/data/formats/formats.h"
#include "runtime/images/annotations/annotations.h"
#include "tests/fuzz/fuzzer.h"

// Opens the file as a data set, if `is_format` takes it, and reads its rows. Refusals are fine; it aborts
// if one has no message, or if a set that opened cannot be read. Prints "read", or the refusal.
int fuzz_data_file(const uint8_t *bytes, size_t size, bool (*is_format)(FileHead head));

// The same for a file of annotations, which has no byte in front. It aborts if an object is not within the image.
int fuzz_annotations(const uint8_t *bytes, size_t size, bool (*read)(Extent file, Annotations *to, Error *error));

// A copy of the bytes, whose store the caller releases.
Extent fuzz_extent(const uint8_t *bytes, size_t size);

// Prints "read" or the refusal, and aborts if that is empty.
void fuzz_report(bool was_read, const Error *error);

// Whether text starts as JSON does.
bool starts_as_json(FileHead head);
