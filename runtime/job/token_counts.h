// How many tokens a batch has, for programs whose speed is measured in those.
#pragma once

#include "runtime/job/batch_sizes.h"

// Those of the input that the program generates from, or else of all that a tokenizer fills. Rows with a run-time size
// count without their padding. 0 for a program with neither.
int64_t count_tokens(const DlcProgram *program, const BatchPlace *batch);
