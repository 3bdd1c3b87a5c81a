// The work of an entry that depends on the weights alone. A device with room for what it leaves need do it only in the
// first run after the weights change. See codegen/cpu/steady.h.
#pragma once

#include <stdint.h>

enum { DLC_NOT_KEPT = -1 };

// What is kept starts with a byte for each launch, which marks that its panels are filled.
typedef struct {
    int64_t bytes;          // of all that is kept. The offsets count from its start.
    int64_t copied_bytes;   // its last part: the panels of weights that can also be read as they lie, which gain least
    const uint8_t *skipped; // by launch: whether later runs leave it out
    const int64_t *buffers; // by buffer: where it lies instead of among the temporaries, or DLC_NOT_KEPT
    const int64_t *panels;  // by launch: likewise, for the packed form of a contraction's second operand
    const int64_t
        *fewest_rows; // by launch: a run with fewer reads that operand as it lies, and leaves the panels alone
} DlcSteady;
