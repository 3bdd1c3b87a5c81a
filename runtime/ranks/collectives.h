// The exchanges within a training step, for ranks that compute on CPUs.
#pragma once

#include "runtime/ranks/group.h"

// For DlcFrame.exchange, with the Group as the frame's `group`. A failure ends the job.
void exchange_through_group(DlcFrame *frame, int64_t launch);

// The bytes of all that an entry sums or gathers, for a batch of this many rows. What a rank sends depends on the
// transport: around a ring of R ranks, 2 (R - 1) / R times those of a sum.
int64_t exchanged_bytes(const DlcSizes *sizes, const DlcEntry *entry, int64_t whole_rows);
