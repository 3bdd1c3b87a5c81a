// `train` blocks.
#pragma once

#include "frontend/evaluator.h"

void settings_run_block(Evaluator *ev, Scope *scope, const Syntax *block);

// SETTING_COUNT if there is no such setting.
SettingKey settings_key_named(const char *name);

// Checks and records `key = value` inside a block.
void settings_set(Evaluator *ev, const char *key, Value value);

// Marks the weights and the instances that `freeze` names, once the run has ended.
void settings_freeze(Evaluator *ev);

// Copies the settings that the runtime needs to the model.
void settings_export(Evaluator *ev);

// The method that updates a weight, if the value is an optimiser. Otherwise NULL.
const Binding *settings_optimizer_update(Evaluator *ev, Value value);
