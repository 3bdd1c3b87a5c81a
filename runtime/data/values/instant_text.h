// A cell as a point in time.
#pragma once

#include "runtime/data/values/cell.h"

// What is read beside typed times and ISO 8601, which need no telling. All zero means nothing else.
typedef struct {
    const char *format;       // as strptime has it, with %f for the fraction of a second
    int64_t units_per_second; // of a plain number, which counts from 1970
} TimeStyle;

// A time with a zone becomes UTC. `has_date` is set to false for a time of day alone, which is put on 1970-01-01.
bool cell_instant(const Cell *cell, TimeStyle style, Instant *instant, bool *has_date, Error *error);

// Reads "2024-01-31", perhaps followed by a time such as " 09:30", "T09:30:00.5Z" or " 09:30:00+02:00".
bool instant_from_iso(Span text, Instant *instant);
