// Shows progress on standard error: a bar that is redrawn on a terminal, and otherwise a plain line now and then.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct {
    const char *unit; // "step"
    int64_t first, total;
    int64_t rows, tokens; // since the start
    double start, shown;  // by clock_seconds
    bool is_shown, is_terminal, is_on_screen;
} Meter;

// For work that goes from `first` to `total` units. It stays silent if `messages` is NULL.
Meter meter_start(const FILE *messages, const char *unit, int64_t first, int64_t total);

// Counts rows and their tokens, if they have any, and says whether it is time to show progress again.
bool meter_advance(Meter *meter, int64_t rows, int64_t tokens);

// `status` is more to say, or "".
void meter_show(Meter *meter, int64_t done, const char *status);

// Takes the bar off the screen, so that a message can be written.
void meter_hide(Meter *meter);

// Leaves the latest progress as a line of its own, which a library's caller hears as a message.
void meter_finish(Meter *meter, int64_t done, const char *status);
