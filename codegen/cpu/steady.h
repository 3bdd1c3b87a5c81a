// Finds the work of prediction that depends on the weights alone, so that a device can do it once after they change.
//
//   taps = copy(w);  scale = rsqrt(variance + eps);  y = conv(x, taps) * scale
//
// Here the first two launches are steady. `scale` is kept from run to run, and so are the panels into which the
// convolution packs `taps`, or a linear layer that may have many rows its weight. The schedule stays as it is, for a
// device that has no room to keep them.
#pragma once

#include "ir/schedule.h"

// Its lists are in the schedule's arena. Without such work, it keeps no bytes.
DlcSteady find_steady_work(const Schedule *schedule);
