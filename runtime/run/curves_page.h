// A page of the curves of one run, or of several on the same axes. It is one HTML file, with no scripts and nothing
// to fetch.
#pragma once

#include "runtime/run/curves.h"

typedef struct {
    const char *title;
    const Curves *runs;
    int run_count;
    bool is_running; // the page then reloads itself
} CurvesPage;

bool curves_page_write(const CurvesPage *page, const char *path, Error *error);
