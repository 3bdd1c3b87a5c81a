// Shows scores as text and as JSON: for `eval`, and for the validations and the log of `fit`.
#pragma once

#include <jansson.h>

#include "runtime/scores/tally.h"

// Adds the loss and each metric, named after `prefix`. What is undefined is null.
bool scores_to_json(const DlcProgram *program, const Scores *scores, const char *prefix, json_t *object);

// The counts behind the metrics, as {"f1": {"true_positives": 3, ...}}; or NULL if there are none.
json_t *score_details(const DlcProgram *program, const Scores *scores);

// Prints the loss and each metric with its counts, or with why it is undefined: one a line, or all on one line.
void print_scores(FILE *out, const DlcProgram *program, const Scores *scores, bool on_one_line);

// Whether print_scores has more to say than the JSON does.
bool scores_have_explanations(const DlcProgram *program, const Scores *scores);

// Warns if the model gives every row the same class.
void warn_of_one_class(const DlcProgram *program, const Scores *scores);

// Whether a metric takes neighbouring rows as a group, so that rows drawn at random cannot be scored.
bool scores_need_row_groups(const DlcProgram *program);
