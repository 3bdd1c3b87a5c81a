// A GPU's part in a group of ranks: its NCCL communicator, the exchanges of a shared step, and waits that give up.
//
// Collectives run on a stream of their own, beside the kernels that follow them, and are captured with the step.
#pragma once

#include "common/abi/exchange.h"
#include "runtime/cuda/launch/gpu.h"
#include "runtime/device/device.h"
#include "runtime/ranks/group.h"

// Loads NCCL and sets `gpu->ranks`, and later adds each step's times to `times`. Every rank must call it. A failure
// must end the process, since NCCL may still be at work.
bool ranks_open(Gpu *gpu, Group *group, DeviceTimes *times, Error *error);
// Comes after the graphs that hold collectives are gone.
void ranks_close(Gpu *gpu);

// These go around a shared step. The first waits for the slot's previous one, while the GPU has the other's to do.
bool ranks_begin_step(const Gpu *gpu, int slot, Error *error);
bool ranks_end_step(const Gpu *gpu, Error *error);
// Takes in the times of the latest steps, once the main stream is idle. Does nothing without ranks.
bool ranks_read_times(const Gpu *gpu, Error *error);

// Starts the collectives after what is queued on the main stream. Without a `group` in the frame it needs no ranks, and
// takes all others to have zeros.
bool ranks_start(const Gpu *gpu, const DlcFrame *frame, const DlcExchange *exchange, Error *error);
// Makes the main stream wait for all that were started. Does nothing without any, or without ranks.
bool ranks_join(const Gpu *gpu, Error *error);

// Comes before and after a shared step's capture, which may hold locks that all of a process's threads need. A thread
// that has yet to launch its part of an earlier collective would otherwise never do so.
bool ranks_meet(const Gpu *gpu, Error *error);

// These go around a shared step's capture, and meet. The second sets `is_spoilt` if any rank's capture was, and then
// forgets what was captured.
bool ranks_begin_capture(const Gpu *gpu, Error *error);
bool ranks_end_capture(const Gpu *gpu, bool *is_spoilt, Error *error);

// Waits for the event, or if that is NULL for the main stream. Fails if NCCL does, or after the group's timeout.
bool ranks_wait(const Gpu *gpu, CUevent event, Error *error);
