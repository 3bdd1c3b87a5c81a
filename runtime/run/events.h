// Writes TensorBoard's event files: TFRecord frames, each around one `Event` protocol buffer.
#pragma once

#include <stdio.h>

#include "runtime/data/formats/crc32c.h"

typedef struct {
    FILE *stream; // the caller's. A write that failed shows in its error flag.
    Crc32c crc;
} Events;

// Writes what a file starts with. Times are seconds since 1970.
void events_start(Events *events, FILE *stream, double wall_time);

void events_write_scalar(Events *events, double wall_time, int64_t step, const char *tag, double value);
