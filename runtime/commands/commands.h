// The commands of an executable, which a library runs too.
#pragma once

#include "runtime/job/job.h"

bool command_fit(Job *job, Error *error);
bool command_eval(Job *job, Error *error);
bool command_predict(Job *job, Error *error);
bool command_generate(Job *job, Error *error);
bool command_plan(Job *job, Error *error);

// These run none of the program's code, so they need no device.
bool command_curves(const Arguments *arguments, Error *error);
bool command_export(const Arguments *arguments, Error *error);
