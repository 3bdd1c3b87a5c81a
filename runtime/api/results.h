// The tables that a caller is given.
#pragma once

#include "common/bytes/span.h"
#include "runtime/api/pool.h"
#include "runtime/scores/tally.h"

#include "common/abi/dlc_api.h"

// It starts with what the caller sees.
typedef struct {
    dlc_table table;
    dlc_column *columns;
    Pool pool; // has all that they point to
} Result;

// These give NULL on failure.
Result *result_new(int64_t most_columns, Error *error);
Result *result_of_scores(const DlcProgram *program, const Scores *scores, Error *error);
Result *result_of_labels(const DlcProgram *program, const LabelMaps *labels, Error *error);

void result_free(Result *result); // accepts NULL

// A copy that the result owns, with a NUL at its end. NULL on failure.
const char *result_keep_text(Result *result, Span text, Error *error);

// The name must outlive the result.
static inline void result_add(Result *result, const char *name, dlc_array array) {
    result->columns[result->table.count++] = (dlc_column){name, array};
}

// Takes predictions. Its `given_output_state` is a `Result **`, which it sets at their end.
extern const struct OutputFormat result_output;
