// The `generate` block, which names the tokens and the logits from which passes/generation/generation.c derives a step.
#pragma once

#include "frontend/evaluator/evaluator.h"

// A later block replaces only the settings that it has.
void generation_run_block(Evaluator *ev, Scope *scope, const Syntax *block);

// Checks the evaluation run's settings, and gives them to the model.
void generation_export(Evaluator *evaluation);
