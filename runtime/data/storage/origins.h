// Where a data set's rows came from, for a message about a row that proves faulty when the program runs.
#pragma once

#include "common/bytes/store.h"
#include "runtime/data/options/options.h"

// The rows that one source gave, numbered as in the set before any are skipped.
typedef struct {
    const char *path;
    int64_t first_row, end_row;
} OriginFile;

// From this row of a file on, each row starts on the line after the one before, until the next mark.
typedef struct {
    int64_t file, row, line;
} LineMark;

// Starts as all zeros.
typedef struct {
    OriginFile *files;
    int64_t file_count, file_capacity;
    Store *marks; // NULL while there are none
    LineMark latest;
} Origins;

// Tells the line of a row, counted from 0, of the file that will be added next. A line of 0 means that it has none.
bool origins_add_line(Origins *origins, int64_t row, int64_t line, const DataOptions *options, Error *error);
bool origins_add_file(Origins *origins, OriginFile file, Error *error); // copies the path

// Appends "row 77 (line 78) of train.csv", for each file that has a part of the row.
void origins_append(const Origins *origins, int64_t place, Error *message);

void origins_free(Origins *origins);
