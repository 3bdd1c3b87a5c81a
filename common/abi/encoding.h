// How the compiler describes the readers that make values from single cells, and windows of those: see
// runtime/data/encoders/encoder.h. Part of common/abi/abi.h: every field takes eight bytes.
#pragma once

#include <stdint.h>

typedef enum { DLC_FILL_NONE, DLC_FILL_NUMBER, DLC_FILL_MEDIAN, DLC_FILL_MEAN } DlcFillRule;

typedef struct {
    const char *name; // of the encoder, or NULL if the input has none
    const struct Encoder *code;
    int64_t columns;       // it takes the first so many of the reader's
    int64_t column_values; // and makes so many values of each
    int64_t learns;
    int64_t takes_doubles; // from the callers of a library, rather than strings

    const char *na_values; // further spellings of a missing value, one on each line; or NULL
    int64_t keep_default_na;
    int64_t fill_rule; // DlcFillRule
    double fill;

    int64_t standardize;
    int64_t size; // the categories with the one for all others, or the buckets

    const char *parts;        // of a date, one name on each line
    const char *time_format;  // or NULL
    int64_t units_per_second; // or 0
} DlcEncoding;

// The reader's columns are the encoder's, then those that name the series, and then the time.
typedef struct {
    int64_t series_columns, has_time;
    const char *time_format;
    int64_t lag;     // how many rows before its own a row's window ends
    int64_t is_mask; // it says only which steps have a row, and has no encoder
} DlcWindow;
