// Works out a table's separator, the names of its columns, and where its rows start.
#pragma once

#include "runtime/data/formats/csv/splitter.h"

typedef struct {
    bool has_header, quotes_header;
    bool has_comments; // each line is the numbers of one input, so one that starts with '#' is no row
} TableLayout;

// As NumPy writes one. A spreadsheet's #N/A and #REF! are not.
static inline bool is_comment_line(Span line) {
    line = span_trim(line);
    return line.length > 0 && *line.text == '#' && (line.length == 1 || line.text[1] < 'A' || line.text[1] > 'Z');
}

// Binds the records to the names, and leaves the splitter before the first row of data.
bool table_find_layout(Splitter *splitter, Records *records, TableLayout *layout, Error *error);
