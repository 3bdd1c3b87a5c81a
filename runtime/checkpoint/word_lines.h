// The lines of a file of words or of their vectors, which may be gzipped and of any size.
#pragma once

#include "common/bytes/window.h"

typedef struct {
    const char *path;
    Window window;
    bool ends_with_cr;

    // The last line read.
    char *text; // without trailing spaces. The caller may change it.
    int64_t number;
    bool at_end;
} WordLines;

// Errors name the file. Close even one that is zeroed or has failed to open.
bool word_lines_open(WordLines *lines, const char *path, Error *error);
void word_lines_close(WordLines *lines);

void word_lines_rewind(WordLines *lines);
bool word_lines_next(WordLines *lines, Error *error);

// Puts the file and the line before the message, and gives false.
bool word_lines_fail(const WordLines *lines, Error *error);
