// The command-line flags that say how to read data and write predictions.
#pragma once

#include "common/base/command_line.h"
#include "common/bytes/store.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    COMMAND_FIT,
    COMMAND_EVAL,
    COMMAND_PREDICT,
    COMMAND_GENERATE,
    COMMAND_PLAN,
    COMMAND_CURVES,
    COMMAND_EXPORT,
    COMMAND_COUNT
} Command;

// Masks of the commands that take an option.
enum {
    FOR_FIT = 1 << COMMAND_FIT,
    FOR_EVAL = 1 << COMMAND_EVAL,
    FOR_PREDICT = 1 << COMMAND_PREDICT,
    FOR_GENERATE = 1 << COMMAND_GENERATE,
    FOR_PLAN = 1 << COMMAND_PLAN,
    FOR_CURVES = 1 << COMMAND_CURVES,
    FOR_EXPORT = 1 << COMMAND_EXPORT,
    FOR_RUNNING = FOR_FIT | FOR_EVAL | FOR_PREDICT | FOR_GENERATE,
    FOR_ALL = FOR_RUNNING | FOR_PLAN, // that concern the model
};

enum { DATA_MAX_REPEATS = 256 };

// The values of a flag that may be repeated.
typedef struct {
    const char *items[DATA_MAX_REPEATS];
    int count;
} DataRepeats;

typedef enum { SPLIT_BY_CLASS, SPLIT_BY_GROUP, SPLIT_BY_TIME } SplitRule;

enum { SPLIT_PARTS = 100000000 };

// How training rows are held out for validation.
typedef struct {
    int64_t parts; // of SPLIT_PARTS; 0 holds none out
    SplitRule rule;
    const char *column; // of the classes, groups or times; NULL for the program's text label
} SplitOptions;

struct Source;

// Rows that a caller of the library has in memory. Among the sources, they are known by the address of their name.
typedef struct {
    const char *name;
    bool (*load)(struct Source *source, const void *rows, Error *error);
    const void *rows;
} GivenSource;

enum { MAX_GIVEN_SOURCES = 2 };

// All zero means the defaults. The strings are the command line's own.
typedef struct {
    const char *columns;      // the names of the columns of a table without a header
    DataRepeats inputs;       // NAME=COLUMNS: where an input comes from
    DataRepeats labels;       // NAME=a,b,c: an input's classes, in order
    char separator;           // 0: tell from the content
    bool no_quotes;           // a table's quotation marks are ordinary text
    bool sure_quotes;         // they enclose cells, even where that looks like an accident
    char decimal;             // 0: tell from the content
    int64_t skip_lines;       // lines above a table
    bool skips_unreadable;    // rows whose images cannot be read are left out
    const char *image_folder; // of a COCO file
    const char *yolo_split;   // of a data.yaml, outside training
    int64_t max_expansion;    // of compressed data; 0 for the default
    int64_t resident_bytes;   // how much training data may stay in memory; 0 for the default
    DataRepeats ids;          // COLUMN or A,B,...: passed through to predictions
    const char *format;       // of predictions; NULL: by the file's ending
    const char *outputs;      // those to write; NULL for all
    DataRepeats decodes;      // OUTPUT=INPUT: write an output as an input's labels
    const char *draw;         // OUTPUT=FOLDER
    const char *masks;        // likewise
    bool no_truth;            // in what is drawn
    bool has_min_score;
    double min_score; // of the shapes that are drawn
    SplitOptions split;
    FileOptions files;
    // In a library, these take the place of files.
    GivenSource given_sources[MAX_GIVEN_SOURCES];
    const struct OutputFormat *given_output;
    void *given_output_state;
} DataOptions;

// Its settings are DataOptions.
extern const Option data_options[];
