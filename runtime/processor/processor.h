// Chooses the CPU code that this processor can run, before any of it is run.
#pragma once

#include "common/abi/abi.h"
#include "common/base/error.h"
#include "common/base/tensor.h"

// Copies dlc_program, with the best CPU code that the file holds for this processor. Fails if it holds none.
bool processor_select(DlcProgram *program, Error *error);

// All the processors that the file has code for: "x86-64, x86-64-v3, x86-64-v4".
Description processor_targets(void);
