// Which options a command needs, and which do not go together. Every failure is wrong usage.
#pragma once

#include "runtime/job/arguments.h"

bool check_combination(const Arguments *arguments, Error *error);

// --weights, and the options that qualify it.
bool check_weight_options(const Arguments *arguments, Error *error);
