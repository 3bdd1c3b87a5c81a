// The page that --report writes: for each entry, the source beside its kernels, and memory over time.
#pragma once

#include "passes/pipeline.h"

// Appends one HTML file, which has no script and refers to nothing outside itself.
void report_page(Text *page, const Compilation *compilation, const char *cpu);
