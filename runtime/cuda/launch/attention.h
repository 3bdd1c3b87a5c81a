// The launches of DlcAttention.
#pragma once

#include "runtime/cuda/launch/twin.h"

extern const Twin attention_twin;

bool launch_attention(const Launcher *launcher, const DlcLaunch *launch, const DlcAttention *attention);
GpuCounts count_attention(const CountedLaunch *counted, const DlcAttention *attention);
