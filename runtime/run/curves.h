// The curves of a run, gathered from the lines of its log.
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "common/base/error.h"

enum { MAX_CURVE_POINTS = 512 };

typedef struct {
    double step, value;
} Point;

// However long the run, a curve keeps a few hundred points, each the mean of those it stands for.
typedef struct {
    char *key; // of the log
    Point points[MAX_CURVE_POINTS];
    int count;
    int64_t stride, filled; // how many values a point stands for, and how many the last has so far
    Point latest, lowest, highest;
} Curve;

// Starts as all zeros, but for the name.
typedef struct {
    const char *name; // of the run
    Curve *items;
    int count;
} Curves;

// Whether a value of the log is one that the views show: a loss, a metric or a learning rate. A vector is
// shown by its mean.
bool find_charted_value(const char *key, const json_t *value, double *number);

// Lines come in the order of the log.
bool curves_add_line(Curves *curves, json_t *line, Error *error);

void curves_free(Curves *curves);
