// Times one shared step on the GPU's own clock. The host is ahead of the GPU, and cannot see where its time goes.
//
// Events mark the step's ends, and both sides of each wait for an exchange. A graph freezes its events, so the steps of
// one batch slot have one lap, which must be read before the next begins.
#pragma once

#include "runtime/cuda/launch/gpu.h"
#include "runtime/device/device.h"

// A zeroed one is ready.
typedef struct {
    CUevent start, end;
    CUevent *marks;  // before and after each wait
    int event_count; // in `marks`
    int mark_count, next_mark;
    bool is_running; // its end is queued, and it has not been read
} Lap;

// These are queued on the main stream. Only a mark may be captured; the graph then records it in later laps too.
bool lap_start(Lap *lap, const Gpu *gpu, Error *error);
bool lap_mark(Lap *lap, const Gpu *gpu, Error *error);
bool lap_end(Lap *lap, const Gpu *gpu, Error *error);

// Adds the times of a lap whose end the GPU has passed, unless it is not running.
bool lap_read(Lap *lap, const Gpu *gpu, DeviceTimes *times, Error *error);

// Whether the GPU has come to one of the waits, and not got past it.
bool lap_is_held_up(const Lap *lap, const Gpu *gpu);

void lap_free(Lap *lap, const Gpu *gpu);
