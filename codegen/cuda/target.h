// The GPU, as the passes see it.
#pragma once

#include "passes/base/target.h"

Target gpu_target(const Target *host);
