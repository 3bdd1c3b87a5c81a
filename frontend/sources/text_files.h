// Reads the files of a program as UTF-8, however they were saved. A function that can fail gives why, or NULL.
#pragma once

#include "support/diagnostic.h"
#include "support/text.h"

#include <stdbool.h>
#include <stdint.h>

// Fills an empty text with a file's bytes as they are, and stops soon after `limit` of them.
const char *text_file_read_bytes(const char *path, bool regular_only, size_t limit, Text *bytes);

// Fills an empty text with the bytes, converted to UTF-8 if they are in another encoding that can be told.
const char *text_file_decode(const char *bytes, size_t size, Text *text);

// Turns each CR that ends a line by itself into LF.
void text_replace_lone_crs(Text *text);

// Sets the line and the column of the first byte that is not UTF-8. False if there is none.
bool text_find_broken_byte(const Text *text, Location *at);

// Fills an empty text with that of an ordinary file, in valid UTF-8.
const char *text_file_read(const char *path, Text *text);

// A hash of all the files that this process has read here, which is all that a program can read.
uint64_t text_files_fingerprint(void);
