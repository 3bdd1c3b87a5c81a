// Splits a table into rows and cells.
#pragma once

#include "common/bytes/window.h"
#include "runtime/data/loading/records.h"

// The separator of a table with one column: a whole line is a cell.
#define NO_SEPARATOR '\n'

typedef struct {
    int64_t offset, line;
} TablePlace;

typedef struct {
    Window window;
    const DataOptions *options;
    char separator; // ' ' stands for any run of spaces
    bool stops[256];
    int64_t next_line;
    bool is_guessing;    // the separator may be wrong; splitter_start clears this
    const char *fillers; // if set, a line of nothing but these is blank, as a spreadsheet's empty row is
    int64_t kept_width;  // if set, so many blank cells are a row all the same
    int64_t kept_blank_rows, first_kept_line;
    bool too_long, too_wide; // the limit that it failed at

    // The last row read. The cells point into the window.
    TablePlace place;
    Cell *cells;
    int64_t count, capacity;
    int64_t blank_lines; // above it
    bool has_quotes;     // around some cell
} Splitter;

typedef enum { SPLIT_ROW, SPLIT_END, SPLIT_FAILED } SplitOutcome;

bool splitter_open(Splitter *splitter, Extent file, const DataOptions *options, Error *error);
void splitter_close(Splitter *splitter);

void splitter_start(Splitter *splitter, TablePlace place, char separator);

// Reads the next row that is not blank.
SplitOutcome splitter_next(Splitter *splitter, Error *error);

// Goes past lines without looking at them, and gives the place after them.
bool splitter_skip_lines(Splitter *splitter, int64_t count, TablePlace *after, Error *error);

static inline bool cell_is_blank(const Cell *cell) {
    bool starts_solid = cell->span.length > 0 && (signed char)*cell->span.text > ' ';
    return !starts_solid && span_trim(cell->span).length == 0;
}
