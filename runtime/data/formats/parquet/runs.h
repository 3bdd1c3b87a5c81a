// Parquet's hybrid of repeated and bit-packed runs, which holds levels, places in a dictionary and truth values.
#pragma once

#include "common/bytes/span.h"

// Set `rest`, which lies in a Buffer, and `width` in a zeroed one.
typedef struct {
    Span rest;
    int width; // in bits, up to 32

    // The current run.
    int64_t left;
    uint32_t repeated;
    const char *packed; // NULL in a repeated run
    int64_t bit;
} Runs;

// Bits without any header, as plain truth values are.
Runs runs_of_bits(Span bits);

// These give false if there are fewer.
bool runs_take_levels(Runs *runs, int64_t count, uint8_t *levels);
bool runs_take_numbers(Runs *runs, int64_t count, uint32_t *numbers);
