// An encoder is a reader that makes values from each cell alone, perhaps with what it has learned from the training
// rows. So it serves the rows of files, windows of those, and the callers of a library alike.
//
// A cell first becomes a raw value of fixed size. Those of the training rows are what is learned from, and each is then
// encoded. To add one, define `const Encoder dlc_NAME_encoder` in a file here, and list it in common/abi/readers.def.
#pragma once

#include "common/abi/reader.h"
#include "runtime/data/storage/column.h"
#include "runtime/data/values/key.h"
#include "runtime/data/values/number.h"

struct json_t;

// What has been seen of one column.
typedef struct {
    int64_t missing, rounded, unknown; // cells
    bool has_nothing_to_learn;         // no training row has a value
} ColumnCounts;

// An encoder at work on one input.
typedef struct {
    const DlcTensor *input;
    const DlcReader *reader;
    const DlcEncoding *settings;
    const struct Encoder *encoder;
    const FileOptions *files; // for scratch stores. NULL if nothing is to be learned.
    NumberStyle *style;       // of the cells that come now
    ColumnCounts *counts;     // by column
    Span *na_keys;            // of the spellings that the program gives for a missing value
    int64_t na_count;
    bool needs_values; // its encoder has nothing to give for a missing one
    Key key;
    void *state; // the encoder's own
} Encoding;

// Rows that start with a raw value for each column.
typedef struct {
    const Column *rows;
    const Column *held_out; // a bool for each, or no rows
} RawRows;

// The first three are always there.
typedef struct Encoder {
    int64_t raw_bytes; // a multiple of 8
    bool (*take)(Encoding *encoding, int64_t column, const Cell *cell, void *raw, Error *error);
    // Writes the column's values, of the input's type. `raw` is NULL where a window has no row.
    bool (*encode)(Encoding *encoding, int64_t column, const void *raw, void *values, Error *error);

    bool (*open)(Encoding *encoding, Error *error);
    void (*close)(Encoding *encoding);

    // `learn` adds members to an object, which goes with the weights. `recall` takes them up, then or later.
    bool (*learn)(Encoding *encoding, RawRows rows, struct json_t *learned, Error *error);
    bool (*recall)(Encoding *encoding, const struct json_t *learned, FILE *notes, Error *error);
    int64_t (*learning_bytes)(const DlcEncoding *settings); // the memory that it takes meanwhile
    int64_t (*kept_bytes)(const DlcEncoding *settings);     // and from then on

    // Tells the user what became of a column's values, if there is anything to tell.
    void (*tell)(const Encoding *encoding, int64_t column, int64_t rows, FILE *notes);
} Encoder;

#define READER(KIND, name)
#define ENCODER(KIND, name) extern const Encoder dlc_##name##_encoder;
#include "common/abi/readers.def"

// `files` is as in an Encoding. Gives NULL on failure.
Encoding *encoding_open(const DlcTensor *input, const DlcReader *reader, const FileOptions *files, Error *error);
void encoding_close(Encoding *encoding); // accepts NULL

// `all` has what has been learned for each input, by its name.
bool encoding_learn(Encoding *encoding, RawRows rows, struct json_t *all, Error *error);
bool encoding_recall(Encoding *encoding, const struct json_t *all, FILE *notes, Error *error);

// Of what one row's cells become.
int64_t encoding_row_bytes(const Encoding *encoding);

// Encodes a row of raw values, which may be NULL.
bool encoding_encode_row(Encoding *encoding, const void *raw, void *values, Error *error);

// ---- For encoders. ----

// Sets `encoding->key` to the cell's, or to the empty text if it stands for a missing value, which it counts.
bool encoding_take_key(Encoding *encoding, int64_t column, const Cell *cell, Error *error);

static inline Description encoding_column_name(const Encoding *encoding, int64_t column) {
    return describe_span(span_of(encoding->reader->columns[column]));
}

// Goes through the rows that are not held out, giving some at a time.
typedef bool RowVisitor(void *context, const char *rows, int64_t count, int64_t row_bytes, Error *error);
bool raw_rows_visit(RawRows rows, RowVisitor *visit, void *context, Error *error);

enum { RAW_BLOCK_BYTES = 256 << 10 }; // what that takes, unless one row is larger
