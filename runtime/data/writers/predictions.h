// Writes a program's outputs as a table, JSON Lines, Parquet or NPZ, batch by batch, in memory that does not grow.
// The file gets its name only when it is complete.
#pragma once

#include "runtime/data/dataset.h"

typedef struct Predictions Predictions;

// Whether the path, which may be NULL, stands for standard output.
bool predictions_are_piped(const char *path);

// Checks the file's ending and the options' choice of outputs, so that wrong usage is refused before any work.
bool predictions_check(const char *path, const DlcTensor *outputs, int64_t output_count, const DataOptions *options,
                       Error *error);

// The data set gives the options, the label maps and the id column, and must outlive the writer. NULL on failure.
Predictions *predictions_open(const char *path, const DlcTensor *outputs, int64_t output_count, const Dataset *dataset,
                              Error *error);

// The same, if the last output's numbers are places in `texts`, which may change from batch to batch. Not for NPZ.
Predictions *predictions_open_with_texts(const char *path, const DlcTensor *outputs, int64_t output_count,
                                         const Span *texts, const Dataset *dataset, Error *error);

// Appends the data set's next rows. `outputs` has all of the program's.
bool predictions_write(Predictions *predictions, const RaggedRows *outputs, int64_t rows, Error *error);

// Puts the file in place.
bool predictions_commit(Predictions *predictions, Error *error);

// Frees the writer. Without a commit, what was written is removed and an older file is untouched.
void predictions_close(Predictions *predictions);
