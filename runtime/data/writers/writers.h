// What predictions.c shares with the writers of its formats.
#pragma once

#include "common/base/file.h"
#include "runtime/data/loading/loading.h"
#include "runtime/data/writers/predictions.h"

// An output that is written.
typedef struct {
    const DlcTensor *tensor;
    int64_t index;          // among the program's outputs
    const LabelMap *labels; // if its numbers are written as text
    const Span *texts;      // or if they are places among these
    Store *spool;           // for a format that cannot interleave outputs
    RowShape longest;       // of the rows in the spool
} OutputField;

// A column of the data that is passed through.
typedef struct {
    const char *name;
    IdReader reader;
} IdField;

typedef struct OutputFormat {
    const char *name; // which is also its files' ending
    bool (*begin)(Predictions *predictions, Error *error);
    bool (*write)(Predictions *predictions, const RaggedRows *outputs, int64_t rows, Error *error);
    bool (*end)(Predictions *predictions, Error *error);
    void (*close)(Predictions *predictions);
    bool is_binary;
} OutputFormat;

struct Predictions {
    const OutputFormat *format; // of whose functions only `write` must be there
    const DataOptions *options;
    AtomicFile file;
    OutputField *fields;
    int64_t field_count;
    IdField *ids;
    int64_t id_count;
    void *state;  // the format's own
    int64_t rows; // written so far
};

extern const OutputFormat csv_output, tsv_output, jsonl_output, npz_output, parquet_output;

static inline bool output_is_text(const OutputField *field) {
    return field->labels || field->texts;
}

static inline Span output_text(const OutputField *field, double value) {
    return field->texts ? field->texts[(int64_t)value] : label_map_name(field->labels, (int64_t)value);
}

RowView output_row(const OutputField *field, const RaggedRows *outputs, int64_t row);

// One element of an output.
double output_value(const DlcTensor *tensor, const void *values, int64_t element);
