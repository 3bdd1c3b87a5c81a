// Shows the metrics that are vectors or matrices.
#pragma once

#include "runtime/session/tally.h"

// Within a line: a short vector whole, and otherwise its shape and its mean.
void print_metric_briefly(FILE *out, const DlcMetric *metric, const double *elements, double mean);

// A table for each, with the classes' names if they have any. A confusion matrix is followed by each class's scores.
void print_metric_tables(FILE *out, const DlcProgram *program, const Scores *scores, const LabelMaps *labels);
