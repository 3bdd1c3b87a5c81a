// Steps through an entry's loops. All that a loop remembers is its counter, in the tables of sizes.
#pragma once

#include "runtime/device/device.h"

typedef struct SizeTables {
    const DlcSizes *variables;
    int64_t *own, *whole; // they may be one table
} SizeTables;

SizeTables device_size_tables(const Device *device);

// The launch that follows this one, at the present counters. -1 gives the first.
int64_t repeats_peek(const SizeTables *tables, const DlcEntry *entry, int64_t launch);

// The same for one who queues launches in the host code's place, so it also sets the counters for that launch.
int64_t repeats_move_on(const SizeTables *tables, const DlcEntry *entry, int64_t launch);
