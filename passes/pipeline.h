// Runs the passes in order. pipeline.c has the table.
#pragma once

#include "passes/base/compilation.h"

// The passes that are the same for every target. They change the model. False after reporting an error.
bool pipeline_prepare(Model *model, const PassOptions *options);

// Only those of them that can find fault with a model.
bool pipeline_check(Model *model, const PassOptions *options);

// The rest, from a prepared model to planned schedules. NULL after reporting an error.
Compilation *pipeline_lower(Model *model, const Target *target, const PassOptions *options);

// The stages that can be dumped, in order, for a target that has these passes of its own. NULL past the last.
const char *pipeline_stage(const TargetPass *own, int position);
bool pipeline_stage_needs_gpu(const char *stage);
