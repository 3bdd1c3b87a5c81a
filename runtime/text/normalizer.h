// Rewrites a text before it is split.
#pragma once

#include "runtime/text/steps.h"

// The result lasts until the steps run again. `keeps_start`, unless it is NULL, is cleared if the first character goes.
bool normalize(Steps *steps, Span text, Span *result, bool *keeps_start, Error *error);
