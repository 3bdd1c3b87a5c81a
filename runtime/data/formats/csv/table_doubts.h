// Rows of a table that can be read, but perhaps not as they were meant. They are read, with a warning.
#pragma once

#include "runtime/data/formats/csv/table_layout.h"

// Set the first three members in a zeroed one.
typedef struct {
    const Splitter *splitter;
    const Records *records;
    const TableLayout *layout;
    bool starts_numbered; // the first row is 0, 1, 2, ...
    bool warned_of_quotes, warned_of_header;
} TableDoubts;

// Looks at the splitter's row, before it is added.
void doubts_check_row(TableDoubts *doubts);

// Adds to the error of a row what may lie behind it.
void doubts_explain(const TableDoubts *doubts, Error *error);
