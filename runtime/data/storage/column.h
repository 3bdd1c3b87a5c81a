// All the rows of one input, wherever they lie: a chain of segments in users' files and in a scratch store.
#pragma once

#include "common/bytes/store.h"
#include "runtime/data/options/options.h"
#include "runtime/data/values/element.h"

// Rows that follow one another in a store, each in row-major order.
typedef struct {
    Store *store;   // NULL for deferred rows
    int64_t offset; // for those: the first one's number
    ElementType element;
    int64_t first_row, rows;
} Segment;

typedef struct Column {
    int64_t type;                    // DlcType
    int64_t row_elements, row_bytes; // at the most
    int64_t rows;
    Segment *segments;
    int64_t segment_count, segment_capacity;
    Store *scratch; // for rows that do not stay in their files
    const DataOptions *options;
    char *resident; // all the rows, converted; or NULL
    // For an input with run-time sizes, whose rows are added and read through ragged_column.h. Otherwise NULL.
    const DlcTensor *ragged;
    struct Column *places;
    int64_t ragged_bytes; // of all its values
} Column;

Column column_new(const DlcTensor *tensor, const DataOptions *options);
void column_free(Column *column);

// Copies rows of the column's own type.
bool column_append(Column *column, const void *rows, int64_t count, Error *error);

// The same for rows that take this many bytes together.
bool column_append_bytes(Column *column, const void *rows, int64_t count, int64_t bytes, Error *error);

// Adds rows that stay where they are. The caller has checked that their values convert.
bool column_refer(Column *column, Segment segment, Error *error);

// Adds a row that is made only when it is needed, as an image is. The reading functions leave its place untouched.
bool column_defer(Column *column, int64_t number, Error *error);

const Segment *column_find_segment(const Column *column, int64_t row);

// The number that a deferred row was given, or -1 for any other row.
int64_t column_deferred_number(const Column *column, int64_t row);

// Takes out those of the rows, which are ascending, that the column has. It must not be resident.
bool column_remove_rows(Column *column, const int64_t *rows, int64_t count, Error *error);

// Reads the whole column into memory.
bool column_make_resident(Column *column, Error *error);
double column_resident_bytes(const Column *column); // that this would take

// The reading functions may run on several threads at once.
bool column_read(const Column *column, int64_t first_row, int64_t count, void *target, Error *error);
bool column_gather(const Column *column, const int64_t *rows, int64_t count, void *target, Error *error);

// Announces a column_gather to the disk.
void column_will_gather(const Column *column, const int64_t *rows, int64_t count);

// Converts `count` elements from a segment's start on. If one does not fit, its position goes in `refused`.
bool segment_convert(const Segment *segment, int64_t first, int64_t count, int64_t dlc_type, void *target,
                     int64_t *refused, Error *error);

// The same, for values that were checked before. It leaves the place of deferred rows untouched.
bool segment_read(const Segment *segment, int64_t first, int64_t count, int64_t dlc_type, void *target, Error *error);
