// A page of a run's loss and metrics. It is one HTML file, with no scripts and nothing to fetch.
#pragma once

#include <stdint.h>

#include "common/base/error.h"

// Starts as all zeros. However long the run, a curve keeps a few hundred points, each the mean of those it stands for.
typedef struct {
    struct Curve *items;
    int count;
} Curves;

// `name` is a key of the log: "loss", or "val_" and a name. Steps rise, and values are finite.
bool curves_add(Curves *curves, const char *name, int64_t step, double value, Error *error);

// While the run goes on, the page reloads itself.
bool curves_write(const Curves *curves, const char *path, const char *title, bool is_running, Error *error);

void curves_free(Curves *curves);
