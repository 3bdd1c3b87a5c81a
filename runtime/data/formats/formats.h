// Opens a source, undoes gzip, and has the right format read it.
#pragma once

#include "runtime/data/loading/format.h"

#define FORMAT(name) extern const Format name##_format;
#include "runtime/data/formats/formats.def"

// The argument is FILE or NAME=FILE.
bool source_read(Dataset *dataset, const char *argument, Error *error);

// Decodes the text, and calls jsonl_load, prose_load or table_load.
bool text_file_load(Source *source, Error *error);
bool jsonl_load(Source *source, Error *error);
bool prose_load(Source *source, Error *error);

// Whether a text file that starts so is for prose_load.
bool is_prose(const Source *source, Span sample);
