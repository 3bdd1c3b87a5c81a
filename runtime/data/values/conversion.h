// Converts arrays of a file's numbers to a program's type, many at a time.
#pragma once

#include "runtime/data/values/element.h"

// Gives false if any number does not fit, as elements_encode would. `numbers` need not be aligned.
bool elements_convert(ElementType element, const char *numbers, int64_t count, int64_t dlc_type, void *converted);

bool floats_are_finite(const float *values, int64_t count);
