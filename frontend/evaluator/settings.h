// `train` blocks.
#pragma once

#include "frontend/evaluator/evaluator.h"

void settings_run_block(Evaluator *ev, Scope *scope, const Syntax *block);

// SETTING_COUNT if there is no such setting.
SettingKey settings_key_named(const char *name);

// Checks and records `key = value` inside a block.
void settings_set(Evaluator *ev, const char *key, Value value);

// Marks the weights and the instances that `freeze` names, once the run has ended.
void settings_freeze(Evaluator *ev);

// Copies the settings that the runtime needs to the model.
void settings_export(Evaluator *ev);

bool settings_is_optimizer(Evaluator *ev, Value value);

// The instances that `optimizer` lists, or else a new one of the default.
const List *settings_optimizers(Evaluator *ev);
