// Shows the metrics that are vectors or matrices.
#pragma once

#include "common/base/tensor.h"
#include "runtime/scores/tally.h"

// A whole number in full, any other to six digits, and NaN as "undefined".
Description describe_score(double value);

// Within a line: a short vector whole, and otherwise its shape and its mean.
void print_metric_briefly(FILE *out, const DlcMetric *metric, const double *elements, double mean);

// A table for each, with the classes' names if they have any. A confusion matrix is followed by each class's scores.
void print_metric_tables(FILE *out, const DlcProgram *program, const Scores *scores, const LabelMaps *labels);
