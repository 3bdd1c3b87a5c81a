// The GPU, as the passes see it.
#pragma once

#include "passes/target.h"

Target gpu_target(const Target *host);
