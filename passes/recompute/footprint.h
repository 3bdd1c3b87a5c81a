// The memory that a way to take a step will need, as the runtime will plan it.
#pragma once

#include "passes/base/compilation.h"

typedef VEC(const Schedule *) Schedules;

// What the schedules of a way's entries take together on each of the ranks that do the work, at the default batch size
// and with `part_rows` in a micro-batch. Some is added for data buffers and scratch, whose sizes depend on the machine.
int64_t planned_bytes(const Compilation *compilation, const Schedules *way, int64_t part_rows, int64_t ranks);
