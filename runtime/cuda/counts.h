// What a step gives a GPU to do, counted from the program's tables alone, as if every fast path passed its check.
#pragma once

#include "runtime/cuda/launch/counts.h"
#include "runtime/device/device.h"

// One rank's share of a training step by this plan, with every declared size at its bound.
bool cuda_count_step(const Device *device, const PlanRequest *request, GpuCounts *counts, Error *error);
